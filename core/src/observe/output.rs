//! A file that may be written several times, and that a killed job leaves whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

type Content<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

pub(super) struct Output {
    /// What it holds, for messages.
    subject: &'static str,
    path: PathBuf,
    /// Open from the start, for a path that cannot be replaced.
    file: File,
}

impl Output {
    pub fn create(variable: &str, subject: &'static str, path: &Path) -> Result<Self> {
        // The program may change its folder.
        let created = std::path::absolute(path).and_then(|path| Ok((File::create(&path)?, path)));
        let (file, path) = created.map_err(|cause| {
            let message = format!("{variable}: cannot create {}: {cause}; name another file", path.display());
            Error::new(ErrorKind::Config, message)
        })?;
        Ok(Self { subject, path, file })
    }

    /// A pipe or a device can be written only once.
    pub fn takes_drafts(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }

    pub fn write(&self, content: Content) -> Result<()> {
        let written = match self.open_beside() {
            Some((file, beside)) => {
                let replaced = fill(&file, content).map(|()| fs::rename(&beside, &self.path));
                fs::remove_file(beside).ok();
                // A file that is mounted into a container cannot be replaced.
                replaced.and_then(|renamed| renamed.or_else(|_| self.overwrite(content)))
            }
            None => self.overwrite(content),
        };
        let (subject, path) = (self.subject, self.path.display());
        written.map_err(|cause| Error::system(format_args!("write the {subject} {path}"), cause))
    }

    /// A new file that can take this one's place, unless that would cut a link.
    fn open_beside(&self) -> Option<(File, PathBuf)> {
        let metadata = fs::symlink_metadata(&self.path).ok().filter(|metadata| metadata.is_file())?;
        let mut beside = self.path.clone().into_os_string();
        beside.push(format!(".{}.part", std::process::id()));
        let file = File::create_new(&beside).ok()?;
        file.set_permissions(metadata.permissions()).ok();
        Some((file, beside.into()))
    }

    fn overwrite(&self, content: Content) -> io::Result<()> {
        if !self.takes_drafts() {
            return fill(&self.file, content);
        }
        // A draft may have taken the place of the file that is open.
        fill(&File::create(&self.path)?, content)
    }
}

fn fill(file: &File, content: Content) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    content(&mut writer)?;
    writer.flush()
}
