//! Starts a job and ends it. Under `time`, it shows what start-up costs on a cluster.

fn main() -> fabcoll::Result<()> {
    fabcoll::init()?.close()
}
