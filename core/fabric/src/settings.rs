//! The values of libfabric's variables in this process: the user's, or else the provider table's.

use std::env;
use std::fs::File;
use std::sync::OnceLock;

use fabcoll_fabric_sys as sys;

use super::Library;
use super::locked_memory::locked_memory_limit;
use super::machine::Machine;
use super::table::{Circumstances, ROWS, Row, Settings, UNLISTED};

impl Settings {
    /// libfabric reads most variables once, for all providers and before one can be chosen. So the first
    /// call settles those of every provider that the machine may have.
    pub fn of_process(library: &Library, machine: &Machine, peers: usize) -> &'static Self {
        static SETTINGS: OnceLock<Settings> = OnceLock::new();
        SETTINGS.get_or_init(|| {
            let circumstances = Circumstances {
                peers,
                version: library.version(),
                locked_memory: locked_memory_limit().unwrap_or(u64::MAX),
                is_late: library.api.was_loaded,
                has_kdreg2: library.version() >= (2, 0)
                    && File::options().read(true).write(true).open("/dev/kdreg2").is_ok(),
                given: &|name| env::var(name).ok(),
            };
            Self::for_rows(ROWS.iter().filter(|row| machine.may_have(row)), &circumstances)
        })
    }

    /// Where rows differ, the first has its way.
    pub fn for_rows<'a>(rows: impl IntoIterator<Item = &'a Row>, circumstances: &Circumstances) -> Self {
        let mut settings = Self::default();
        let variables = rows.into_iter().chain([&UNLISTED]).flat_map(|row| row.variables).copied().flatten();
        // Taking a turn keeps another thread's defaults from looking like the user's values.
        sys::with_variables(&[], || {
            for variable in variables {
                let is_in_time = variable.is_reread || !circumstances.is_late;
                let default = || is_in_time.then(|| (variable.default)(circumstances)).flatten();
                if settings.value(variable.name).is_none() {
                    let given = (circumstances.given)(variable.name);
                    settings.given.extend(given.is_some().then_some(variable.name));
                    settings.extend(variable.name, given.or_else(default));
                }
            }
        });
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::is_cache_wanted;

    const USUAL: Circumstances = Circumstances {
        peers: 2,
        version: (2, 6),
        locked_memory: u64::MAX,
        is_late: false,
        has_kdreg2: false,
        given: &|_| None,
    };
    const VERBS: &str = "verbs;ofi_rxm";

    fn settings(providers: &[&str], circumstances: Circumstances) -> Settings {
        Settings::for_rows(providers.iter().map(|name| Row::of(name)), &circumstances)
    }

    fn given(name: &'static str, value: &str) -> Settings {
        Settings { values: vec![(name, value.to_owned())], given: vec![name] }
    }

    fn is_cache_off(settings: &Settings) -> bool {
        settings.value("FI_MR_CACHE_MAX_COUNT") == Some("0")
    }

    #[test]
    fn a_cache_is_on_only_under_kdreg2() {
        let watched = Circumstances { has_kdreg2: true, ..USUAL };
        let slingshot = settings(&["cxi", VERBS], watched);
        assert!(!is_cache_off(&slingshot) && slingshot.value("FI_MR_CACHE_MONITOR") == Some("kdreg2"));
        assert!(is_cache_off(&settings(&["cxi", VERBS], USUAL)));
        assert!(is_cache_off(&settings(&[VERBS], watched)));
    }

    #[test]
    fn opx_gets_a_monitor_that_it_takes_and_receives_directly_only_under_kdreg2() {
        let watched = Circumstances { has_kdreg2: true, ..USUAL };
        let named = |name: &str| (name == "FI_MR_CACHE_MONITOR").then(|| "userfaultfd".to_owned());
        for (circumstances, monitor, direct_receives_off) in [
            (watched, Some("kdreg2"), None),
            (USUAL, None, Some("1")),
            (Circumstances { version: (2, 3), ..watched }, None, Some("1")),
            (Circumstances { version: (2, 5), ..watched }, Some("memhooks"), Some("1")),
            (Circumstances { is_late: true, ..watched }, None, Some("1")),
            (Circumstances { given: &named, ..watched }, Some("userfaultfd"), Some("1")),
        ] {
            let opx = settings(&["opx"], circumstances);
            assert_eq!(opx.value("FI_MR_CACHE_MONITOR"), monitor);
            assert_eq!(opx.value("FI_OPX_TID_DISABLE"), direct_receives_off);
        }
    }

    #[test]
    fn cxi_is_never_left_with_a_named_monitor_and_no_cache() {
        let watched = Circumstances { has_kdreg2: true, ..USUAL };
        let with_zero = |limit: &str, provider| {
            let given = &|name: &str| (name == limit).then(|| "0".to_owned());
            settings(&[provider], Circumstances { given, ..watched }).value("FI_MR_CACHE_MONITOR").is_some()
        };
        assert!(!with_zero("FI_MR_CACHE_MAX_COUNT", "cxi"));
        // Neither of these turns the cache off.
        assert!(with_zero("FI_MR_CACHE_MAX_SIZE", "cxi") && with_zero("FI_MR_CACHE_MAX_COUNT", "opx"));
        let named = |name: &str| (name == "FI_MR_CACHE_MONITOR").then(|| "memhooks".to_owned());
        assert!(!is_cache_off(&settings(&["cxi"], Circumstances { given: &named, ..USUAL })));
    }

    #[test]
    fn verbs_uses_a_cache_only_if_the_user_asks_for_one() {
        let watched = Circumstances { has_kdreg2: true, ..USUAL };
        assert!(!is_cache_wanted(&settings(&["cxi", VERBS], watched)));
        assert_eq!(
            ["64", "0"].map(|count| is_cache_wanted(&given("FI_MR_CACHE_MAX_COUNT", count))),
            [true, false]
        );
    }

    #[test]
    fn queues_grow_with_what_can_be_in_flight_and_with_locked_memory() {
        let queues = |peers, mebibytes: u64| {
            let settings =
                settings(&[VERBS], Circumstances { peers, locked_memory: mebibytes << 20, ..USUAL });
            let receives = (Row::of(VERBS).shared_queue)(&settings).unwrap();
            (receives, receives + 128 * settings.number("FI_UNIVERSE_SIZE").unwrap())
        };
        assert_eq!(queues(2, 1024), (512, 12_672));
        assert_eq!(queues(2000, 8), (512, 12_672));
        assert_eq!(queues(2000, 1024), (1536, 13_696));
        assert_eq!(queues(16_384, 1024), (1536, 71_168));
    }

    #[test]
    fn numbers_mean_what_libfabric_takes_them_for() {
        let number = |text: &str| given("FI_SIZE", text).number("FI_SIZE");
        assert_eq!([" 4096\n", "0x1000", "010", "16k", "off"].map(number), [4096, 4096, 8, 16, 0].map(Some));
    }

    #[test]
    fn rxm_fills_buffers_unpolled_only_with_a_thread_or_on_io_uring() {
        let row = Row::of("tcp;ofi_rxm");
        assert!(!(row.runs_unpolled)(&settings(&[row.name], USUAL)));
        for name in ["FI_OFI_RXM_DATA_AUTO_PROGRESS", "FI_TCP_IO_URING", "FI_NET_IO_URING"] {
            assert!(row.variables.iter().copied().flatten().any(|variable| variable.name == name));
            let runs = |value: &str| (row.runs_unpolled)(&given(name, value));
            assert_eq!(["1", "Yes", "0"].map(runs), [true, true, false], "{name}");
        }
    }

    #[test]
    fn after_an_mpi_only_what_is_read_again_is_set() {
        let late = settings(&[VERBS, "tcp"], Circumstances { is_late: true, ..USUAL });
        let names: Vec<_> = late.values.iter().map(|(name, _)| *name).collect();
        assert_eq!(names, ["FI_OFI_RXM_SAR_LIMIT", "FI_OFI_RXM_USE_SRX"]);
        assert_eq!((Row::of(VERBS).shared_queue)(&late), Some(4096));
    }
}
