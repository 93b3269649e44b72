//! A communicator that Python may close while other objects still refer to it.

use std::sync::{Arc, Mutex};

use fabcoll::raw;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::lock;

/// What a communicator shares with its `nonblocking` and `persistent` views.
pub struct Handle {
    communicator: Mutex<Option<fabcoll::Communicator>>,
    pub rank: usize,
    pub size: usize,
    /// Whether closing it ends the job.
    pub is_world: bool,
    process: u32,
}

impl Handle {
    pub fn new(communicator: fabcoll::Communicator, is_world: bool) -> Arc<Self> {
        let (rank, size, process) = (communicator.rank(), communicator.size(), std::process::id());
        Arc::new(Self { communicator: Mutex::new(Some(communicator)), rank, size, is_world, process })
    }

    #[inline]
    pub fn open(&self) -> PyResult<fabcoll::Communicator> {
        self.share().ok_or_else(|| PyValueError::new_err("the communicator is closed"))
    }

    #[inline]
    pub fn share(&self) -> Option<fabcoll::Communicator> {
        lock(&self.communicator).as_ref().map(raw::share)
    }

    pub fn take(&self) -> Option<fabcoll::Communicator> {
        lock(&self.communicator).take()
    }

    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }
}
