//! The environment variables that apply to every back end. They are read when a device is opened.

use polykern_core::{Result, env};

/// What happens when a device declines a primitive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FallbackPolicy {
    Allow,
    Warn,
    Deny,
}

/// What is written to standard error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Off,
    Warnings,
    Plans,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub fallback: FallbackPolicy,
    pub log: LogLevel,
}

impl Settings {
    pub fn from_env() -> Result<Self> {
        let fallback = env::read("POLYKERN_FALLBACK", "allow, warn or deny", |value| match value {
            "allow" => Some(FallbackPolicy::Allow),
            "warn" => Some(FallbackPolicy::Warn),
            "deny" => Some(FallbackPolicy::Deny),
            _ => None,
        })?;
        let log = env::read("POLYKERN_LOG", "off, error, warn, info, debug or trace", |value| match value {
            "off" | "error" | "0" => Some(LogLevel::Off),
            "warn" => Some(LogLevel::Warnings),
            "info" | "debug" | "trace" | "1" => Some(LogLevel::Plans),
            _ => None,
        })?;
        Ok(Self { fallback: fallback.unwrap_or(FallbackPolicy::Warn), log: log.unwrap_or(LogLevel::Warnings) })
    }
}
