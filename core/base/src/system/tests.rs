//! The services that can be tried without changing the whole process. `interop/c/checks` has the others.

use std::ffi::c_int;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

use super::*;

unsafe extern "C" {
    safe fn fesetround(direction: c_int) -> c_int;
    safe fn feclearexcept(exceptions: c_int) -> c_int;
    safe fn fetestexcept(exceptions: c_int) -> c_int;
}

const UPWARD: c_int = if cfg!(target_arch = "aarch64") { 0x40_0000 } else { 0x800 };
const ALL_EXCEPTIONS: c_int = -1;
const THIRD: u64 = (1.0_f64 / 3.0).to_bits();

fn third() -> u64 {
    black_box(black_box(1.0_f64) / black_box(3.0)).to_bits()
}

#[test]
fn the_callers_rounding_and_flags_are_set_aside_and_restored() {
    let guards: [fn(&mut dyn FnMut()); 2] = [
        |body| float::with_default_environment(body),
        |body| {
            let _guard = float::DefaultVectorUnit::enter();
            body()
        },
    ];
    for guard in guards {
        for (direction, callers_third) in [(UPWARD, THIRD + 1), (0, THIRD)] {
            let mut inside = 0;
            fesetround(direction);
            feclearexcept(ALL_EXCEPTIONS);
            guard(&mut || inside = third());
            assert_eq!((inside, fetestexcept(ALL_EXCEPTIONS), third()), (THIRD, 0, callers_third));
            let raised = fetestexcept(ALL_EXCEPTIONS);
            guard(&mut || _ = black_box(black_box(1.0) / black_box(0.0)));
            assert!(raised != 0 && fetestexcept(ALL_EXCEPTIONS) == raised);
        }
    }
}

#[test]
fn a_thread_inherits_neither_rounding_nor_signals() {
    static RESULT: AtomicU64 = AtomicU64::new(0);
    fesetround(UPWARD);
    let thread = spawn("test", || {
        assert!(SigSet::thread_get_mask().unwrap().contains(Signal::SIGALRM));
        std::thread::park();
        RESULT.store(third(), SeqCst);
    });
    fesetround(0);
    let thread = thread.unwrap();
    thread.thread().unpark();
    thread.join();
    assert_eq!(RESULT.load(SeqCst), THIRD);
}

#[test]
fn a_signal_handler_is_recognised_even_if_it_blocks_nothing() {
    static WAS_RECOGNISED: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int) {
        WAS_RECOGNISED.store(exit::is_in_signal_handler(), SeqCst);
    }
    let flags = SaFlags::SA_NODEFER | SaFlags::SA_RESETHAND;
    let action = SigAction::new(SigHandler::Handler(handler), flags, SigSet::empty());
    // SAFETY: the handler runs at once, on this thread.
    unsafe { sigaction(Signal::SIGUSR2, &action) }.unwrap();
    raise(Signal::SIGUSR2).unwrap();
    assert!(WAS_RECOGNISED.load(SeqCst) && !exit::is_in_signal_handler());
}

#[test]
fn only_a_lack_of_descriptors_names_their_limit() {
    let message = |code| Error::system("open", io::Error::from_raw_os_error(code)).to_string();
    assert!(message(libc::EMFILE).contains("raise `ulimit -n`, which is "));
    assert!(!message(libc::ENOMEM).contains("ulimit"));
}
