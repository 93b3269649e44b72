//! Computing in the default floating-point environment, whatever the calling thread's is.
//!
//! A program may trap on exceptions, round in another direction, or flush tiny numbers to zero, and
//! each rank may do so differently. Ranks that priced algorithms in those modes would select different
//! ones. Both guards here also leave the caller's exception flags as they were.

use std::ffi::c_int;

/// Room for the C library's `fenv_t`, which has at most 32 bytes.
type Environment = [u64; 8];

/// `FE_DFL_ENV`.
const DEFAULT: *const Environment = std::ptr::without_provenance(usize::MAX);

#[link(name = "m")]
unsafe extern "C" {
    fn fegetenv(saved: *mut Environment) -> c_int;
    fn fesetenv(wanted: *const Environment) -> c_int;
}

/// While this lives, the thread has the default environment. It costs some hundred cycles.
pub struct DefaultEnvironment(Environment);

impl DefaultEnvironment {
    /// Sets the caller's environment aside.
    pub fn enter() -> Self {
        let mut callers = [0; 8];
        // SAFETY: there is room for the one, and the other is what Rust's code assumes.
        unsafe {
            fegetenv(&mut callers);
            fesetenv(DEFAULT);
        }
        Self(callers)
    }
}

impl Drop for DefaultEnvironment {
    fn drop(&mut self) {
        // SAFETY: `fegetenv` filled it in.
        unsafe { fesetenv(&self.0) };
    }
}

/// Runs `body`, and any C that it calls, in the default environment.
pub fn with_default_environment<T>(body: impl FnOnce() -> T) -> T {
    let _guard = DefaultEnvironment::enter();
    apart(body)
}

/// The compiler takes arithmetic to be independent of the environment, and could move it out otherwise.
#[inline(never)]
fn apart<T>(body: impl FnOnce() -> T) -> T {
    std::hint::black_box(std::hint::black_box(body)())
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use DefaultEnvironment as DefaultVectorUnit;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub use registers::DefaultVectorUnit;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod registers {
    use std::arch::asm;

    /// Like [`DefaultEnvironment`](super::DefaultEnvironment) in a few cycles, for code that computes from
    /// memory to memory and has no `long double`. Reading the registers is cheap, and most programs need no write.
    pub struct DefaultVectorUnit(u64);

    impl DefaultVectorUnit {
        /// Sets the caller's modes aside.
        #[inline(always)]
        pub fn enter() -> Self {
            let callers = read();
            if callers & !FLAGS != DEFAULT {
                write(callers & FLAGS | DEFAULT);
            }
            Self(callers)
        }
    }

    impl Drop for DefaultVectorUnit {
        #[inline(always)]
        fn drop(&mut self) {
            if read() != self.0 {
                write(self.0);
            }
        }
    }

    /// Of MXCSR: the exception flags, and the value that masks all exceptions and rounds to nearest.
    #[cfg(target_arch = "x86_64")]
    const FLAGS: u64 = 0x3f;
    #[cfg(target_arch = "x86_64")]
    const DEFAULT: u64 = 0x1f80;

    /// FPSR is the lower half, and FPCR the upper.
    #[cfg(target_arch = "aarch64")]
    const FLAGS: u64 = 0xffff_ffff;
    #[cfg(target_arch = "aarch64")]
    const DEFAULT: u64 = 0;

    #[inline(always)]
    fn read() -> u64 {
        // SAFETY: it only stores the register in `state`.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            let mut state = 0_u32;
            asm!("stmxcsr [{}]", in(reg) &raw mut state, options(nostack, preserves_flags));
            state.into()
        }
        // SAFETY: it only reads the registers.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            let (control, status): (u64, u64);
            asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) control, out(reg) status, options(nostack));
            control << 32 | status
        }
    }

    #[inline(always)]
    fn write(state: u64) {
        // SAFETY: the state is the default, which Rust's code assumes, or the one that the caller had.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            asm!("ldmxcsr [{}]", in(reg) &(state as u32), options(nostack));
        }
        // SAFETY: as above.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) state >> 32, in(reg) state & FLAGS, options(nostack));
        }
    }
}
