//! Plain data as the words of a request or of a case's name.

use serde::Serialize;
use serde_json::Value;

pub fn to_value(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("cases are plain data")
}

pub fn word(value: impl Serialize) -> String {
    to_value(value).to_string().replace('"', "")
}

/// The fields of a structure as `key=value` words.
pub fn words(fields: impl Serialize) -> String {
    let fields = to_value(fields);
    let pairs = fields.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", word(value)));
    Vec::from_iter(pairs).join(" ")
}
