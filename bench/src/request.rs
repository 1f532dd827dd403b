//! Requests and their replies. A request is one line of input: a command, then `key=value` words.

use std::io;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub struct Request(String);

impl Request {
    /// The next request, or `None` once standard input is closed.
    pub fn read() -> Result<Option<Self>> {
        Ok(io::stdin().lines().next().transpose()?.map(Self))
    }

    pub fn command(&self) -> &str {
        self.0.split_whitespace().next().unwrap_or_default()
    }

    pub fn text(&self, key: &str) -> Result<&str> {
        let value = self.0.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        value.with_context(|| format!("the request has no {key}"))
    }

    pub fn get<T: FromStr>(&self, key: &str) -> Result<T> {
        let text = self.text(key)?;
        text.parse().ok().with_context(|| format!("cannot make sense of {key}={text}"))
    }

    pub fn sizes<const N: usize>(&self, keys: [&str; N]) -> Result<[usize; N]> {
        let mut sizes = [0; N];
        for (size, key) in sizes.iter_mut().zip(keys) {
            *size = self.get(key)?;
        }
        Ok(sizes)
    }
}

/// Answers requests until standard input closes.
pub fn serve(answer: impl Fn(&Request) -> Result<Value>) -> Result<()> {
    while let Some(request) = Request::read()? {
        println!("{}", if request.command() == "release" { json!({}) } else { answer(&request)? });
    }
    Ok(())
}
