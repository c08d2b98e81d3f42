//! How a rank waits: it spins briefly, then yields, then sleeps. And when it gives up.

use std::thread;
use std::time::{Duration, Instant};

use super::others::Work;
use super::stall::{LOOKS, Stall};
use crate::transport::{Alarm, RawTransport, TransportError};

/// Fruitless polls before the first yield, when each rank has a core: some tens of microseconds.
const SPINS: u32 = 2000;
/// A rank with its own core yields for long, because waking costs more than a large message.
const YIELD_ALONE: Duration = Duration::from_millis(2);
const YIELD_CROWDED: Duration = Duration::from_micros(100);
/// A yield that takes this long gave a whole time slice to other work. Then sleeping is better:
/// the scheduler favours a thread that wakes.
pub(super) const LOST_SLICE: Duration = Duration::from_micros(700);
const WAITS_AFTER_LOST_SLICE: u32 = 500;
/// After this many waits that spinning did not end, a rank asks whether it has its core to itself.
const REVIEW: u32 = 16;
/// A sleep that a message ends grows between these two, and is a small part of the time already
/// waited: other communicators, other threads and a peer's death do not end it.
const SLEEP: Duration = Duration::from_millis(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// Where a message cannot wake the rank, it naps only once that adds little to the wait. Naps stay
/// short, since such a transport may move only while it is polled.
const NAP_AFTER: Duration = Duration::from_millis(50);
const NAP: Duration = Duration::from_micros(200);

/// How many spins one poll is worth.
#[inline]
pub(super) fn poll_cost(transport: &impl RawTransport) -> u32 {
    if transport.is_slow_to_poll() { 8 } else { 1 }
}

/// What a rank has learnt about the competition for its core.
#[derive(Debug)]
pub(super) struct Pace {
    /// Whether the node has more ranks than cores.
    outnumbered: bool,
    spins: u32,
    /// How many more waits go from spinning straight to sleep.
    wary: u32,
    /// The lulls since the last review, and the thread's context switches then.
    lulls: u32,
    switches: u64,
}

impl Pace {
    pub(super) fn new(ranks_on_node: usize) -> Self {
        let outnumbered = ranks_on_node > cores();
        Self {
            outnumbered,
            spins: if outnumbered { 0 } else { SPINS },
            wary: 0,
            lulls: 0,
            switches: switches(),
        }
    }

    #[inline]
    pub(super) fn spins(&self) -> u32 {
        self.spins
    }

    /// The polls that a transport may spend on one message before it queues the receive.
    #[inline]
    pub(super) fn linger(&self) -> u32 {
        self.spins / 8
    }

    /// Called when spinning has not ended a wait. An affinity mask or other programs may put the
    /// peer on this very core, where spinning only delays it: then most yields are switches.
    pub(super) fn begin_lull(&mut self) -> Lull {
        self.lulls += u32::from(!self.outnumbered);
        if self.lulls == REVIEW {
            let before = std::mem::replace(&mut self.switches, switches());
            let is_shared = self.switches.wrapping_sub(before) >= u64::from(REVIEW / 4);
            (self.spins, self.lulls) = (if is_shared { 0 } else { SPINS }, 0);
        }
        Lull::default()
    }

    pub(super) fn note_lost_slice(&mut self) {
        self.wary = WAITS_AFTER_LOST_SLICE;
    }

    /// How a thread would like to rest. It `is_alone` if no other wants the transport.
    pub(super) fn wish(&mut self, lull: &Lull, may_sleep: bool, is_alone: bool) -> Wish {
        let yielding = if self.spins == 0 {
            YIELD_CROWDED
        } else {
            YIELD_ALONE
        };
        let sleepy =
            may_sleep && lull.others != Work::Moved && (self.wary > 0 || lull.waited > yielding);
        self.wary = self.wary.saturating_sub(1);
        match sleepy {
            false => Wish::Yield,
            true if is_alone && lull.others < Work::Waiting => Wish::Block,
            true => Wish::Sleep,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wish {
    Yield,
    /// On an alarm.
    Sleep,
    /// On an alarm, or else inside the transport.
    Block,
}

impl Wish {
    pub(super) fn of_a_future(lull: &Lull) -> Self {
        match lull.waited > YIELD_CROWDED {
            true => Self::Sleep,
            false => Self::Yield,
        }
    }
}

/// What is left to do, with the lock released.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rest {
    None,
    Yield,
    /// On the alarm, which may be empty.
    Sleep(Duration),
}

/// A spell in which a wait has nothing to do.
#[derive(Debug, Default)]
pub(super) struct Lull {
    /// When something last moved, and the engine's count of movements then.
    since: Option<(Instant, u64)>,
    waited: Duration,
    others: Work,
    pub(super) stall: Stall,
}

impl Lull {
    pub(super) fn note(&mut self, now: Instant, moves: u64, others: Work) {
        let since = self
            .since
            .filter(|since| since.1 == moves && others != Work::Moved);
        let since = since.unwrap_or((now, moves));
        (self.since, self.waited, self.others) = (Some(since), now - since.0, others);
    }

    /// Does the transport's slow duties, and sets `alarm` for the rest that it returns.
    pub(super) fn rest(
        &self,
        wish: Wish,
        timeout: Option<Duration>,
        transport: &mut impl RawTransport,
        alarm: &mut Alarm,
    ) -> Result<Rest, TransportError> {
        let bounded = |time: Duration| timeout.map_or(time, |timeout| time.min(timeout / LOOKS));
        alarm.reset(0);
        if wish != Wish::Yield && transport.watch(alarm)? {
            let least = if self.others < Work::Waiting {
                SLEEP
            } else {
                NAP
            };
            return Ok(Rest::Sleep(bounded(
                (self.waited / 16).clamp(least, LONGEST_SLEEP),
            )));
        }
        alarm.reset(0);
        let patience = if wish == Wish::Block {
            SLEEP
        } else {
            Duration::ZERO
        };
        Ok(match transport.idle(bounded(patience))? {
            true => Rest::None,
            false if self.waited <= NAP_AFTER => Rest::Yield,
            false => Rest::Sleep(bounded((self.waited / 1024).clamp(NAP, SLEEP))),
        })
    }
}

/// How often this thread has lost its core, or given it away by yielding.
fn switches() -> u64 {
    #[cfg(target_os = "linux")]
    // SAFETY: the structure is all integers, and the call writes nothing else.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw as u64
    }
    #[cfg(not(target_os = "linux"))]
    0
}

/// The cores of this host, and not just those that a pinned rank may use.
pub(crate) fn cores() -> usize {
    #[cfg(unix)]
    // SAFETY: it only reads a setting.
    if let online @ 1.. = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } {
        return online as usize;
    }
    thread::available_parallelism().map_or(1, usize::from)
}
