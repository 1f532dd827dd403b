//! The one error type.

use std::fmt;

/// The result of anything in Polykern that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`], for programs to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes, strides or axes do not fit together.
    Shape,
    /// An element type is not the one expected, or has no such operation.
    Type,
    /// Operands are on different devices, or not on the device that runs the call.
    Device,
    /// A size does not fit the address space.
    Overflow,
    /// An output overlaps itself.
    Overlap,
    /// An index, position or length is out of range.
    Index,
    /// Some other argument has a value that makes no sense.
    Argument,
    /// A place is misspelt, or its device is absent.
    Place,
    /// A `POLYKERN_*` variable has a bad value.
    Environment,
    /// Memory could not be allocated.
    OutOfMemory,
    /// The device has no kernel for the call, and cannot or may not fall back.
    Unsupported,
    /// A pivot is zero or missing, so the system cannot be solved this way.
    Singular,
    /// A file cannot be read or written.
    Io,
    /// A file's contents are not what its format allows.
    Format,
    /// The back end or the operating system failed.
    Backend,
}

/// A failure, with a message that names the operator, the argument, what was expected and what came.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>); // Boxed, so that `Result<()>` is returned in a register.

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The same error, with the operator or argument that it concerns in front of its message.
    #[cold]
    #[must_use]
    pub fn within(self, subject: impl fmt::Display) -> Self {
        Self::new(self.kind(), format_args!("{subject}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Builds an [`Error`] from the name of an [`ErrorKind`] and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error!($kind, $($message)+));
        }
    };
}
