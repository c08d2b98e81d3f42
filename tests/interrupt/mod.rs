use std::sync::Arc;

use gatherkit::interrupt::{Interrupt, Interrupted, check};

#[test]
fn only_the_threads_that_heed_it_stop() {
    let interrupt = Arc::new(Interrupt::default());
    interrupt.raise();
    check();
    let heeding = std::thread::spawn(move || {
        interrupt.heed();
        check();
    });
    assert!(heeding.join().unwrap_err().is::<Interrupted>());
}
