//! Asks the kernel whether memory is writable, without changing it.

/// Whether the pages at both ends of this memory are writable. Memory that holds no aligned word counts as not.
///
/// # Safety
/// The memory is mapped.
pub unsafe fn is_writable(start: *const u8, bytes: usize) -> bool {
    const WORD: usize = size_of::<u32>();
    let (first, end) = (start.addr().next_multiple_of(WORD), (start.addr() + bytes) / WORD * WORD);
    let takes_a_write = |address| {
        let (unwatched, word) = (0_u32, start.with_addr(address));
        let command = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
        let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
        // SAFETY: the kernel adds 0 to the word atomically, or else fails with EFAULT.
        unsafe { libc::syscall(libc::SYS_futex, &unwatched, command, 0, 0_usize, word, add_zero) >= 0 }
    };
    first < end && takes_a_write(first) && takes_a_write(end - WORD)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_are_told_from_variables_and_neither_changes() {
        static CONSTANT: [u8; 100] = [7; 100];
        let variable = CONSTANT.to_vec();
        // SAFETY: a slice is mapped.
        let probe = |bytes: &[u8]| unsafe { is_writable(bytes.as_ptr(), bytes.len()) };
        assert_eq!(
            [&CONSTANT[..], &variable[1..99], &variable[..3], &[]].map(probe),
            [false, true, false, false]
        );
        assert_eq!(variable, CONSTANT);
    }
}
