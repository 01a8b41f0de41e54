//! Files and folders, with what of them has reached the disk.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rand::prelude::*;
use spidercube_files::folder_of;

/// The unit in which a write that was not synced is kept or lost.
const SECTOR: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Node {
    File(usize),
    Folder(usize),
}

/// A name, by the folder that has it.
type Name = (usize, String);
/// Names that change in one step.
type Change = Vec<(Name, Option<Node>)>;

#[derive(Default)]
pub(crate) struct File {
    pub content: Vec<u8>,
    pub synced: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Tree {
    pub files: Vec<File>,
    folders: usize,
    names: BTreeMap<Name, Node>,
    synced_names: BTreeMap<Name, Node>,
    unsynced: Vec<Change>,
}

fn apply(names: &mut BTreeMap<Name, Node>, change: &Change) {
    for (name, node) in change {
        match node {
            Some(node) => names.insert(name.clone(), *node),
            None => names.remove(name),
        };
    }
}

impl Tree {
    /// The one folder that is there from the start.
    pub const ROOT: &str = "/simulated";

    fn name(&self, path: &Path) -> io::Result<Name> {
        Ok((
            self.folder(folder_of(path))?,
            path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        ))
    }

    pub fn find(&self, path: &Path) -> io::Result<Node> {
        assert!(path.starts_with(Self::ROOT), "{} is not simulated", path.display());
        if path == Path::new(Self::ROOT) {
            return Ok(Node::Folder(0));
        }
        self.names.get(&self.name(path)?).copied().ok_or(ErrorKind::NotFound.into())
    }

    pub fn file(&self, path: &Path) -> io::Result<usize> {
        if let Node::File(file) = self.find(path)? { Ok(file) } else { Err(ErrorKind::IsADirectory.into()) }
    }

    fn folder(&self, path: &Path) -> io::Result<usize> {
        if let Node::Folder(folder) = self.find(path)? {
            Ok(folder)
        } else {
            Err(ErrorKind::NotADirectory.into())
        }
    }

    fn change(&mut self, change: Change) {
        apply(&mut self.names, &change);
        self.unsynced.push(change);
    }

    pub fn add(&mut self, path: &Path, node: Node) -> io::Result<()> {
        let name = self.name(path)?;
        if self.names.contains_key(&name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.change(vec![(name, Some(node))]);
        Ok(())
    }

    pub fn make_file(&mut self, path: &Path) -> io::Result<usize> {
        self.add(path, Node::File(self.files.len()))?;
        self.files.push(File::default());
        Ok(self.files.len() - 1)
    }

    pub fn make_folder(&mut self, path: &Path) -> io::Result<()> {
        self.folders += 1;
        self.add(path, Node::Folder(self.folders))
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let change = vec![(self.name(from)?, None), (self.name(to)?, Some(self.find(from)?))];
        self.change(change);
        Ok(())
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        if matches!(self.find(path)?, Node::Folder(_)) && !self.list(path)?.is_empty() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.change(vec![(self.name(path)?, None)]);
        Ok(())
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let folder = self.folder(path)?;
        let names = self.names.range((folder, String::new())..(folder + 1, String::new()));
        Ok(names.map(|((_, name), _)| name.clone()).collect())
    }

    /// Every file below a folder.
    pub fn paths(&self, folder: &Path) -> Vec<PathBuf> {
        let paths = self.list(folder).unwrap_or_default().into_iter().map(|name| folder.join(name));
        paths.flat_map(|path| if self.file(&path).is_ok() { vec![path] } else { self.paths(&path) }).collect()
    }

    pub fn sync_folder(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.folder(path)?;
        self.persist(|change| change.iter().any(|((own, _), _)| *own == folder));
        Ok(())
    }

    /// Puts some changes on disk, with the earlier ones to the same names.
    fn persist(&mut self, mut is_chosen: impl FnMut(&Change) -> bool) {
        let (mut names, mut chosen) = (Vec::new(), Vec::new());
        for at in (0..self.unsynced.len()).rev() {
            if is_chosen(&self.unsynced[at]) || self.unsynced[at].iter().any(|(name, _)| names.contains(name))
            {
                let change = self.unsynced.remove(at);
                names.extend(change.iter().map(|(name, _)| name.clone()));
                chosen.push(change);
            }
        }
        chosen.iter().rev().for_each(|change| apply(&mut self.synced_names, change));
    }

    /// Keeps any of the names and sectors that were not synced, and loses the others.
    pub fn lose_power(&mut self, random: &mut SmallRng) {
        let luck = *[0.0, 0.3, 0.7].choose(random).expect("there are some");
        self.persist(|_| random.random_bool(luck));
        self.unsynced.clear();
        self.names = self.synced_names.clone();
        for File { content, synced } in self.files.iter_mut().filter(|file| file.content != file.synced) {
            if random.random_bool(luck) {
                synced.resize(content.len(), 0);
            }
            for (old, new) in
                synced.chunks_mut(SECTOR).zip(content.chunks(SECTOR)).filter(|_| random.random_bool(luck))
            {
                old.copy_from_slice(&new[..old.len()]);
            }
            content.clone_from(synced);
        }
    }
}
