//! The functions that take requests. While the layer has none of its own, each is one jump to the host.

use std::ffi::c_int;

use fabcoll_host_mpi::Request;

use super::Address;
use crate::chain::{Next, UNAVAILABLE};
use crate::completion::Batch;

type Requests = *mut Request;
type Out = *mut c_int;

/// The host's functions that those of the layer are made of.
macro_rules! host_functions {
    ($($static:ident = $name:literal ($($type:ty),*);)*) => {$(
        // SAFETY: this is the standard's signature.
        static $static: Next<unsafe extern "C-unwind" fn($($type),*) -> c_int> = unsafe { Next::named($name) };
    )*};
}

host_functions! {
    START = "PMPI_Start"(Requests);
    TEST = "PMPI_Test"(Requests, Out, Address);
    TEST_ALL = "PMPI_Testall"(c_int, Requests, Out, Address);
    TEST_ANY = "PMPI_Testany"(c_int, Requests, Out, Out, Address);
    TEST_SOME = "PMPI_Testsome"(c_int, Requests, Out, Out, Address);
}

/// In `$body`, `$batch` is the program's requests and `$on_host` its call. The host gets a call that has
/// none of the layer's in it, and one that lacks a place for one of its `$results`.
macro_rules! requests {
    ($($name:literal ($($argument:ident: $type:ty),*) $find:ident($count:expr, $handles:expr) -> [$($result:ident),*]
        |$batch:ident, $on_host:ident| $body:expr;)*) => {$(
        export!($name, next, ($($argument: $type),*) {
            #[inline(never)]
            #[allow(unused_mut, unused_variables)]
            unsafe fn mixed(mut $batch: Batch, $on_host: &dyn Fn() -> c_int, $($argument: $type),*) -> c_int {
                #[allow(unused_unsafe)]
                // SAFETY: the arguments are the program's.
                unsafe { $body }
            }
            let Some(host) = next.get() else { return UNAVAILABLE };
            match Batch::$find($count, $handles) {
                Some(batch) if true $(&& !$result.is_null())* => mixed(batch, &move || host($($argument),*), $($argument),*),
                _ => host($($argument),*),
            }
        });
    )*};
}

requests! {
    "Wait"(request: Requests, status: Address) of_active(1, request) -> []
        |batch, on_host| batch.wait_all(status, |done| TEST.required()(request, done, status), on_host);

    "Waitall"(count: c_int, requests: Requests, statuses: Address) of_active(count, requests) -> []
        |batch, on_host| batch.wait_all(statuses, |done| TEST_ALL.required()(count, requests, done, statuses), on_host);

    "Waitany"(count: c_int, requests: Requests, index: Out, status: Address) of_active(count, requests) -> [index]
        |batch, on_host| batch.wait_any(index, status, |done| TEST_ANY.required()(count, requests, index, done, status), on_host);

    "Waitsome"(count: c_int, requests: Requests, over: Out, indices: Out, statuses: Address)
        of_active(count, requests) -> [over, indices]
        |batch, on_host| batch.wait_some(over, indices, statuses, &|| TEST_SOME.required()(count, requests, over, indices, statuses), on_host);

    "Test"(request: Requests, done: Out, status: Address) of_active(1, request) -> [done]
        |batch, on_host| batch.test_all(done, on_host);

    "Testall"(count: c_int, requests: Requests, done: Out, statuses: Address) of_active(count, requests) -> [done]
        |batch, on_host| batch.test_all(done, on_host);

    "Testany"(count: c_int, requests: Requests, index: Out, done: Out, status: Address)
        of_active(count, requests) -> [index, done]
        |batch, on_host| batch.test_any(index, done, status, on_host);

    "Testsome"(count: c_int, requests: Requests, over: Out, indices: Out, statuses: Address)
        of_active(count, requests) -> [over, indices]
        |batch, on_host| batch.test_some(over, indices, statuses, on_host);

    // On a little-endian machine, a handle that is passed by value is an array of one.
    "Request_get_status"(request: Request, done: Out, status: Address)
        of_active(1, (&raw const request).cast_mut()) -> [done]
        |batch, on_host| batch.only_looking().test_all(done, on_host);

    "Request_get_status_all"(count: c_int, requests: Requests, done: Out, statuses: Address)
        of_active(count, requests) -> [done]
        |batch, on_host| batch.only_looking().test_all(done, on_host);

    "Request_get_status_any"(count: c_int, requests: Requests, index: Out, done: Out, status: Address)
        of_active(count, requests) -> [index, done]
        |batch, on_host| batch.only_looking().test_any(index, done, status, on_host);

    "Request_get_status_some"(count: c_int, requests: Requests, over: Out, indices: Out, statuses: Address)
        of_active(count, requests) -> [over, indices]
        |batch, on_host| batch.only_looking().test_some(over, indices, statuses, on_host);

    "Start"(request: Requests) of_all(1, request) -> []
        |batch, on_host| batch.start(|request| START.required()(request));

    "Startall"(count: c_int, requests: Requests) of_all(count, requests) -> []
        |batch, on_host| batch.start(|request| START.required()(request));

    "Request_free"(request: Requests) of_all(1, request) -> [] |batch, on_host| batch.free(on_host);

    "Cancel"(request: Requests) of_all(1, request) -> [] |batch, on_host| batch.cancel();
}
