//! Decides which shapes of call are worth a plan. The executor keeps the plans themselves.
//!
//! It looks only at what every rank knows alike, so all ranks decide together.

/// A plan costs as much as many small calls. So one is paid for with this many calls, ...
const PRICE: u32 = 128;
/// ... up to this many can be saved, ...
const SAVINGS: u32 = 16 * PRICE;
/// ... and one for this many bytes is free, since copying them takes far longer.
const FREE_FROM: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Thrift {
    /// Digests of as many shapes as the executor keeps plans. The most recently used comes first.
    paid: [u64; gatherkit::exec::CACHED_CALLS],
    saved: u32,
}

impl Thrift {
    pub(crate) fn new() -> Self {
        Self {
            paid: [0; _],
            saved: SAVINGS,
        }
    }

    /// Counts a call.
    #[inline]
    pub(crate) fn earn(&mut self) {
        self.saved = SAVINGS.min(self.saved + 1);
    }

    /// Whether the shape with this digest, which gathers `total` bytes, has a plan or can pay for one.
    pub(crate) fn affords(&mut self, shape: u64, total: usize) -> bool {
        let index = self.paid.iter().position(|&paid| paid == shape);
        if index.is_none() && total < FREE_FROM {
            let Some(left) = self.saved.checked_sub(PRICE) else {
                return false;
            };
            self.saved = left;
        }
        let index = index.unwrap_or(self.paid.len() - 1);
        self.paid.copy_within(..index, 1);
        self.paid[0] = shape;
        true
    }
}

#[test]
fn plans_are_rare_while_shapes_change_and_come_back_when_they_settle() {
    let mut thrift = Thrift::new();
    let mut call = |shape, total| {
        thrift.earn();
        thrift.affords(shape, total)
    };
    assert!((100..=116).contains(&(1..=12_800).filter(|&shape| call(shape, 8)).count()));
    assert!(call(19_999, FREE_FROM));
    assert!((0..PRICE).any(|_| call(20_000, 8)));
    for other in 1..9_000 {
        call(other, 8);
        assert!(call(20_000, 8), "a shape in use was forgotten");
    }
}
