//! A test-only layer between the wrapper and the real TCP provider. It poses as a provider that
//! needs hardware we lack, and holds the wrapper to that provider's duties.
//!
//! The provider name `strict:PROFILE:SEED` selects it. The seed decides which postings it refuses
//! and how it reorders completions. With `strict:PROFILE:SEED:N`, the Nth completion is an error.
//! A broken duty aborts the process, so that no fallback can hide it.

mod ledger;
mod loss;
mod objects;
mod profile;
mod proxy;
#[cfg(test)]
mod tests;
mod traffic;

use std::cell::RefCell;
use std::ffi::c_int;

use fabcoll_fabric_sys as sys;

use self::ledger::Ledger;
use self::profile::{PROFILES, Profile};
use super::adapter::{Adapter, Offer};
use super::info::Info;
use super::table::{Circumstances, Row, Settings};
use super::{Error, Result};

/// What a disguised [`Provider`](crate::Provider) really is.
#[derive(Clone, Debug)]
pub(super) struct Layer {
    profile: &'static Profile,
    seed: u64,
    failing_completion: Option<u64>,
    real: Info,
}

impl Layer {
    /// `setting` is what follows `strict:` in the provider's name, and `real` is the TCP provider's.
    pub fn new(setting: &str, mut real: Info, index_on_node: usize) -> Result<Self> {
        let usage = || {
            let names = PROFILES.each_ref().map(|profile| profile.name).join("|");
            Error::NoProvider(format!("the strict layer is named strict:{names}:SEED[:FAILING_COMPLETION]"))
        };
        let mut fields = setting.split(':');
        let name = fields.next();
        let profile = PROFILES.iter().find(|profile| Some(profile.name) == name).ok_or_else(usage)?;
        let mut number = || fields.next().map(str::parse).transpose().map_err(|_| usage());
        let (seed, failing_completion): (u64, _) = (number()?.ok_or_else(usage)?, number()?);
        real.attributes().domain.mr_mode |= profile.mr_mode & sys::FI_MR_VIRT_ADDR;
        Ok(Self { profile, seed: seed ^ (index_on_node as u64) << 32, failing_completion, real })
    }

    /// Turns what the TCP provider shows into what the profile's would.
    pub fn disguise(&self, mut info: Info, tcp: Offer, peers: usize) -> (Info, Adapter, Settings) {
        let profile = self.profile;
        profile.disguise(info.attributes());
        let offer = Offer { provider: profile.name.to_owned(), domain: profile.domain.to_owned(), ..tcp };
        let adapter = Adapter { offer, row: Row::of(profile.name), device: None };
        let circumstances = Circumstances {
            peers,
            version: (2, 6),
            locked_memory: u64::MAX,
            is_late: false,
            given: &|name| std::env::var(name).ok(),
            has_kdreg2: self.seed.is_multiple_of(2),
        };
        let settings = Settings::for_rows([adapter.row], &circumstances);
        (info, adapter, settings)
    }

    /// Stands in for `fi_fabric`.
    ///
    /// # Safety
    /// `out` is writable.
    pub unsafe fn open_fabric(&self, out: *mut *mut sys::fid_fabric) -> c_int {
        // SAFETY: the caller's promise.
        unsafe { objects::open_fabric(Ledger::new(self.clone()), out) }
    }
}

thread_local! {
    /// Set while a test breaks duties on purpose.
    static CAUGHT: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Reports a broken duty. The result is the status for the call that broke it.
fn broken(duty: &str) -> c_int {
    CAUGHT.with_borrow_mut(|caught| match caught {
        Some(caught) => caught.push(duty.to_owned()),
        None => {
            eprintln!("a duty towards the libfabric provider was broken: {duty}");
            std::process::abort();
        }
    });
    -sys::FI_EINVAL
}

fn require(is_met: bool, duty: &str) -> Result<(), c_int> {
    if is_met { Ok(()) } else { Err(broken(duty)) }
}
