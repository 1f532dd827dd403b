//! Reading the `POLYKERN_*` environment variables.

use crate::{Result, error};

/// Reads the variable `name`. Unset or blank gives `None`; a value that `parse` rejects is an error that says what
/// was `expected`. `parse` sees the value trimmed and in lower case.
pub fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    let value = std::env::var_os(name).unwrap_or_default();
    let value = value.to_string_lossy();
    if value.trim().is_empty() {
        return Ok(None);
    }
    parse(&value.trim().to_lowercase())
        .map(Some)
        .ok_or_else(|| error!(Environment, "{name}: expected {expected}, got {value:?}"))
}
