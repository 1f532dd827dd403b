//! Between text and token ids: the tokeniser, the chat template and the ids that end a reply.

use anyhow::{Context, Result, anyhow};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, Value, context};
use polykern_examples::ModelFiles;
use serde::Deserialize;
use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Tokenizer};

use crate::config::Settings;

/// The model's `tokenizer.json`, followed to the letter.
pub struct Text {
    tokenizer: Tokenizer,
    stream: DecodeStream,
}

impl Text {
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let path = files.require("tokenizer.json")?;
        let tokenizer = tokenizers::from_file(&path).map_err(|e| anyhow!("cannot read {}: {e}", path.display()))?;
        Ok(Self { stream: tokenizer.decode_stream(Vec::new(), DecodeOptions::default()), tokenizer })
    }

    /// `add_special_tokens` adds what the tokeniser puts around any text. A chat template has already done that.
    pub fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        let options = EncodeOptions::default().with_add_special_tokens(add_special_tokens);
        let encodings = self.tokenizer.encode(text, &options.without_padding().without_truncation()).wait();
        let encodings = encodings.map_err(|error| anyhow!("cannot tokenise the prompt: {error}"))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, &DecodeOptions::default()).map_err(|error| anyhow!("cannot decode: {error}"))
    }

    /// The text that `id` adds to the ids given so far. Bytes are held back until their character is complete.
    pub fn stream(&mut self, id: u32) -> String {
        self.stream.step(&[id]).map(Option::unwrap_or_default).unwrap_or_else(|_| {
            // Bytes that are not UTF-8 can change how those before them decode, and those are already printed.
            self.stream = self.tokenizer.decode_stream(Vec::new(), DecodeOptions::default());
            char::REPLACEMENT_CHARACTER.to_string()
        })
    }
}

/// `prompt` as a user's message, followed by the start of the reply. The environment is the one that templates get from
/// transformers, for which they are written.
pub fn apply_chat_template(files: &ModelFiles, prompt: &str) -> Result<String> {
    let settings: Settings = files.json("tokenizer_config.json")?.unwrap_or_default();
    let template = match (files.text("chat_template.jinja")?, settings.get("chat_template")?) {
        (Some(template), _) | (None, Some(Templates::One(template))) => Some(template),
        (None, Some(Templates::Named(all))) => all.into_iter().find(|t| t.name == "default").map(|t| t.template),
        (None, None) => None,
    };
    let template = template.context("the model has no chat template; use --raw to continue the prompt as it is")?;

    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    // Python cannot iterate over `None`, and templates rely on that to see that there are no tools.
    jinja.add_test("iterable", |value: Value| !value.is_none() && value.try_iter().is_ok());
    let failure = |message: String| minijinja::Error::new(ErrorKind::InvalidOperation, message);
    jinja.add_function("raise_exception", move |message: String| Err::<(), _>(failure(message)));
    jinja.add_function("strftime_now", move |format: &str| {
        jiff::fmt::strtime::format(format, &jiff::Zoned::now()).map_err(|error| failure(error.to_string()))
    });
    for name in ["bos_token", "eos_token", "pad_token", "unk_token"] {
        if let Some(SpecialToken::Plain(content) | SpecialToken::Described { content }) = settings.get(name)? {
            jinja.add_global(name, content);
        }
    }
    let messages = vec![context! { role => "user", content => prompt }];
    let chat = context! { messages, add_generation_prompt => true, tools => (), documents => () };
    jinja.render_named_str("chat template", &template, chat).context("cannot apply the chat template")
}

/// The ids that end a reply.
pub fn end_ids(files: &ModelFiles) -> Result<Vec<u32>> {
    for file in ["generation_config.json", "config.json"] {
        match files.json::<Settings>(file)?.unwrap_or_default().get("eos_token_id").context(file)? {
            Some(Ids::One(id)) => return Ok(vec![id]),
            Some(Ids::Many(ids)) => return Ok(ids),
            None => {}
        }
    }
    Ok(Vec::new())
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a template or a list of named ones")]
enum Templates {
    One(String),
    Named(Vec<NamedTemplate>),
}

#[derive(Deserialize)]
struct NamedTemplate {
    name: String,
    template: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token's text")]
enum SpecialToken {
    Plain(String),
    Described { content: String },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an id or a list of ids")]
enum Ids {
    One(u32),
    Many(Vec<u32>),
}
