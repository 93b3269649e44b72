//! The bare exchange: a collective of two ranks with no header, no checks and no flow control between calls. It is the
//! floor for a library that moves data by the same means.
//!
//! Connecting, registering and working out what to do all happen before the clock starts. Which way is fastest depends
//! on the machine and the size, so every plausible one is offered.

mod fabric;
mod node;

use std::cell::RefCell;

use anyhow::Result;

use super::ours::Ours;
use crate::job::BenchJob;
use crate::method::{Buffers, Contender, Shape};

const NAME: &str = "bare exchange";
/// A shorter allreduce cannot win back a second exchange by reducing less.
const HALVES_FROM: usize = 4 << 10;
/// A shorter output is better left in the cache.
const STREAMS_FROM: usize = 2 << 20;

pub enum Bare<'job> {
    Fabric(Box<RefCell<fabric::Link<'job>>>),
    Node(RefCell<node::Lane<'job>>),
}

impl<'job> Bare<'job> {
    /// `None` unless the job has two ranks.
    pub fn open(job: &'job BenchJob) -> Result<Option<Self>> {
        Ok(match job.ranks_per_node()[..] {
            [1, 1] => Some(Self::Fabric(Box::new(fabric::Link::open(job)?.into()))),
            [2] => node::Lane::open(job)?.map(|lane| Self::Node(lane.into())),
            _ => None,
        })
    }

    /// Every way to make a call `like` that one, if it has a bare form. Both ranks call this together.
    ///
    /// # Safety
    /// The contenders are called on `buffers` alone, with a barrier between calls, and are dropped before the buffers.
    pub unsafe fn contenders(
        &self,
        shape: &Shape,
        like: &Ours,
        buffers: &Buffers,
    ) -> Result<Vec<Contender<'_>>> {
        if shape.case.in_place || shape.case.count == 0 {
            return Ok(Vec::new());
        }
        match self {
            // SAFETY: the caller's promise.
            Self::Fabric(link) => unsafe { fabric::contenders(link, shape, like, buffers) },
            // SAFETY: the caller's promise.
            Self::Node(lane) => unsafe { node::contenders(lane, shape, like, buffers) },
        }
    }
}
