//! A model's files, in a folder or on the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError, HFRepositorySync, RepoTypeModel};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::de::DeserializeOwned;

/// Where a model's files come from. Those on the hub are downloaded once, into the cache that all hub clients share.
pub struct ModelFiles {
    name: String,
    /// `None` if `name` is a folder.
    hub: Option<HFRepositorySync<RepoTypeModel>>,
}

impl ModelFiles {
    /// `name` is a folder, or else `OWNER/MODEL` on the hub.
    pub fn open(name: &str) -> Result<Self> {
        let is_word = |part: &str| part.starts_with(char::is_alphanumeric) && !part.contains('/');
        let hub = match name.split_once('/') {
            _ if Path::new(name).is_dir() => None,
            _ if Path::new(name).is_file() => bail!("{name} is a file; give the folder that holds config.json"),
            Some((owner, model)) if is_word(owner) && is_word(model) => Some(HFClientSync::new()?.model(owner, model)),
            _ => bail!("{name:?} is neither a folder nor a hub name of the form OWNER/MODEL"),
        };
        Ok(Self { name: name.to_owned(), hub })
    }

    /// The local path of `file`, if the model has one.
    pub fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        let Some(hub) = &self.hub else {
            return Ok(Some(Path::new(&self.name).join(file)).filter(|path| path.exists()));
        };
        let offline = env::var("HF_HUB_OFFLINE").is_ok_and(|value| matches!(&*value.to_lowercase(), "1" | "true"));
        // The cache comes first, so that a model that has been used once starts at once and without a network.
        let found = match hub.download_file().filename(file).local_files_only(true).send() {
            Err(HFError::LocalEntryNotFound { .. }) if !offline => {
                hub.download_file().filename(file).progress(DownloadBar::new(file)?).send()
            }
            cached => cached,
        };
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => {
                Err(error).context(format!("{} is no folder, and the hub did not give its {file}", self.name))
            }
        }
    }

    /// The local path of a file that the model must have.
    pub fn require(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.with_context(|| format!("found no {file} for the model {}", self.name))
    }

    /// The text of `file`, if the model has one.
    pub fn text(&self, file: &str) -> Result<Option<String>> {
        let read = |path: PathBuf| fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()));
        self.find(file)?.map(read).transpose()
    }

    /// The JSON in `file`, if the model has one.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let parse = |text: String| serde_json::from_str(&text).with_context(|| format!("cannot understand {file}"));
        self.text(file)?.map(parse).transpose()
    }
}

/// Shows one download on standard error, if that is a terminal.
struct DownloadBar(ProgressBar);

impl DownloadBar {
    fn new(file: &str) -> Result<Self> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style).with_message(file.to_owned());
        Ok(Self(bar.with_finish(ProgressFinish::AndClear)))
    }
}

impl ProgressHandler for DownloadBar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => files.iter().for_each(|f| self.0.set_position(f.bytes_completed)),
            DownloadEvent::AggregateProgress { bytes_completed, .. } => self.0.set_position(*bytes_completed),
            DownloadEvent::Complete => self.0.finish_and_clear(),
        }
    }
}
