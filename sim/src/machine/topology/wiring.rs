//! The directed links between switches, in flat arrays.

use super::Cable;
use crate::machine::units::Pace;

/// Routes in dragonflies and graphs come from a table that grows with the square of this.
pub(crate) const MAX_TABULATED_SWITCHES: u64 = 8192;

/// A link that leads nearer to a goal, and how many times longer than a sound link it makes the
/// way take.
pub(super) type Choice = (usize, f32);

/// One direction of a link between two switches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub(crate) to: u32,
    pub(crate) class: u32,
}

impl Link {
    pub(super) fn new(to: u32, class: usize) -> Self {
        Self {
            to,
            class: class as u32,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Class {
    /// Its latency includes the next switch's.
    pub(crate) cable: Cable,
    /// The cables that a link stands for, which are several in a pool.
    pub(crate) cables: f64,
    /// The bandwidth that one packet gets.
    pub(crate) single: Pace,
    /// The level of the network that it belongs to, for reports.
    pub(crate) level: String,
}

/// The links, ordered by the switch that they leave.
#[derive(Debug, Default)]
pub(crate) struct Wiring {
    pub(crate) links: Vec<Link>,
    pub(crate) classes: Vec<Class>,
    /// Where each switch's links start, and the end.
    pub(super) first: Vec<u32>,
}

impl Wiring {
    pub(crate) fn leaving(&self, switch: u32) -> std::ops::Range<usize> {
        self.first[switch as usize] as usize..self.first[switch as usize + 1] as usize
    }

    pub(crate) fn switches(&self) -> u32 {
        self.first.len() as u32 - 1
    }

    #[inline(always)]
    pub(crate) fn class(&self, link: usize) -> &Class {
        &self.classes[self.links[link].class as usize]
    }

    /// Gives one link a class of its own, which is `factor` times slower, and `single` times for
    /// one packet.
    pub(super) fn slow(&mut self, link: usize, factor: f64, single: f64) {
        let mut class = self.class(link).clone();
        class.cable.pace = class.cable.pace.slowed(factor);
        class.single = class.single.slowed(single);
        self.links[link].class = self.classes.len() as u32;
        self.classes.push(class);
    }
}
