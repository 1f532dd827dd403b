//! The folder that holds the installed peers, and remembers which steps are done.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{self, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::compare::process;
use crate::workspace;

pub struct Folder(PathBuf);

impl Folder {
    /// `.peers` in the workspace, unless `POLYKERN_PEERS` names another place.
    pub fn open() -> Result<Self> {
        let root =
            env::var_os("POLYKERN_PEERS").map_or_else(|| Ok(workspace::root().join(".peers")), path::absolute)?;
        fs::create_dir_all(root.join("done")).with_context(|| format!("cannot create {}", root.display()))?;
        // Its path is part of each recipe, so a link to the folder must not look like another one.
        Ok(Self(root.canonicalize()?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Runs `commands` in the folder, unless the same ones have already succeeded there on the same `inputs`.
    pub fn step(&self, name: &str, inputs: impl Hash, commands: &mut [&mut Command]) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        inputs.hash(&mut hasher);
        let mut recipe = format!("inputs {:x}\n", hasher.finish());
        for command in commands.iter() {
            recipe += &format!("{:?} {:?}\n", command.get_program(), Vec::from_iter(command.get_args()));
        }

        // Several checkouts may share the folder, and `inputs` covers what their sources say.
        let recipe = recipe.replace(&*workspace::peer_sources().to_string_lossy(), "");

        // Two comparisons may be started at once.
        let lock = fs::File::create(self.path("lock"))?;
        lock.lock()?;
        let stamp = self.path("done").join(name);
        if fs::read_to_string(&stamp).is_ok_and(|done| done == recipe) {
            return Ok(());
        }
        eprintln!("setting up {name} in {}", self.0.display());
        fs::write(&stamp, "unfinished")?;
        for command in commands {
            process::run(command.current_dir(&self.0)).with_context(|| format!("cannot set up {name}"))?;
        }
        Ok(fs::write(stamp, recipe)?)
    }
}
