//! Any text is refused, or gives a table that is proved and that reads back from both formats.

#![no_main]

use gatherkit::schedule::TransferTable;
use gatherkit::{Layout, Problem};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let read = TransferTable::from_json("fuzz", &text);
    let Ok(table) = read.or_else(|_| TransferTable::from_msccl("fuzz", &text)) else {
        return;
    };
    let counts = Vec::from_iter((0..table.ranks() as u64).map(|rank| rank * 5 % 7));
    let problem = Problem::builder(table.collective(), Layout::block(table.ranks(), 1).unwrap());
    let problem = problem
        .counts(counts)
        .root(table.root().unwrap_or_default());
    gatherkit::verify(&table.schedule(&problem.build().unwrap()).unwrap()).unwrap();

    let again = TransferTable::from_json("fuzz", &table.to_json());
    assert_eq!(again.unwrap(), table);
    if let Ok(xml) = table.to_msccl(bytes.len() % 2 == 0) {
        let again = TransferTable::from_msccl("fuzz", &xml).unwrap();
        assert_eq!(again.transfers().len(), table.transfers().len());
    }
});
