//! Why a case failed.

use std::fmt;

/// What a device did wrong. The text says where, and what was expected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Failure {
    /// A call failed that should have worked.
    Error(polykern::Error),
    /// A call with bad data gave no error, or one of another kind.
    MissingError(String),
    /// A result is not within its bound.
    WrongValue(String),
    /// Memory changed that should not have.
    StrayWrite(String),
    /// A call panicked.
    Panic(String),
}

impl From<polykern::Error> for Failure {
    fn from(error: polykern::Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => write!(f, "{error:?}"),
            Self::MissingError(text) => write!(f, "missing error: {text}"),
            Self::WrongValue(text) => write!(f, "wrong value: {text}"),
            Self::StrayWrite(text) => write!(f, "stray write: {text}"),
            Self::Panic(text) => write!(f, "panic: {text}"),
        }
    }
}

impl std::error::Error for Failure {}
