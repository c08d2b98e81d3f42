//! What a rank that waits can sleep on.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// What a stream must become ready for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It has bytes to give, or has ended.
    Read,
    /// It has room for bytes.
    Write,
}

/// The events that would let a transport's messages move. It borrows nothing, so a thread sleeps
/// on it while others use the transport.
#[derive(Clone, Debug, Default)]
pub struct Alarm {
    /// The address of a word, and the value that it has until a message comes.
    bell: Option<(usize, u32)>,
    #[cfg(unix)]
    files: Vec<libc::pollfd>,
}

impl Alarm {
    /// Ends the sleep when `file`, such as a socket, is ready.
    #[cfg(unix)]
    pub fn add(&mut self, file: impl std::os::fd::AsFd, need: Need) {
        let events = match need {
            Need::Read => libc::POLLIN,
            Need::Write => libc::POLLOUT,
        };
        let fd = std::os::fd::AsRawFd::as_raw_fd(&file.as_fd());
        self.files.push(libc::pollfd {
            fd,
            events,
            revents: 0,
        });
    }

    /// Ends the sleep when `word` is changed and [`wake`]d.
    pub(super) fn set_bell(&mut self, word: &AtomicU32, seen: u32) {
        self.bell = Some((word.as_ptr().addr(), seen));
    }

    /// Keeps room for this many files.
    pub(crate) fn reset(&mut self, files: usize) {
        self.bell = None;
        #[cfg(unix)]
        {
            self.files.clear();
            self.files.reserve(files);
        }
    }

    /// Sleeps for at most about `patience`. Returns whether it ended early.
    pub(crate) fn sleep(&mut self, patience: Duration) -> bool {
        #[cfg(target_os = "linux")]
        if let Some((word, seen)) = self.bell {
            if !self.files.is_empty() {
                return self.doze(word, seen, patience / DOZES);
            }
            let limit = timespec(patience);
            // SAFETY: the system checks the word's address, and only reads it.
            let result =
                unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, seen, &limit) };
            return result == 0
                || std::io::Error::last_os_error().kind() != std::io::ErrorKind::TimedOut;
        }
        #[cfg(unix)]
        if !self.files.is_empty() {
            let limit = patience.as_micros().div_ceil(1000) as libc::c_int;
            // SAFETY: the pointer and the length are the vector's.
            return unsafe { libc::poll(self.files.as_mut_ptr(), self.files.len() as _, limit) }
                != 0;
        }
        std::thread::sleep(patience);
        false
    }

    /// Sleeps on the files, and then looks at the word.
    #[cfg(target_os = "linux")]
    fn doze(&mut self, word: usize, seen: u32, time: Duration) -> bool {
        let (files, count) = (self.files.as_mut_ptr(), self.files.len() as _);
        // SAFETY: the pointer and the count are the vector's. The word may have been unmapped, so
        // the system compares it, in a call that wakes and moves nobody.
        unsafe {
            libc::ppoll(files, count, &timespec(time), std::ptr::null()) != 0
                || libc::syscall(
                    libc::SYS_futex,
                    word,
                    libc::FUTEX_CMP_REQUEUE,
                    0,
                    0usize,
                    word,
                    seen,
                ) != 0
        }
    }
}

/// No system call waits for both a word and a file. So a sleep on both is this many times shorter,
/// which bounds how late it sees the word.
#[cfg(target_os = "linux")]
const DOZES: u32 = 8;

#[cfg(target_os = "linux")]
fn timespec(time: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: time.as_secs() as _,
        tv_nsec: time.subsec_nanos() as _,
    }
}

/// Whether this system can sleep on a word.
pub(super) const HAS_BELLS: bool = cfg!(target_os = "linux");

/// Wakes every thread, of any process, that sleeps on `word`.
pub(super) fn wake(word: &AtomicU32) {
    #[cfg(target_os = "linux")]
    // SAFETY: the pointer outlives the call.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX)
    };
    #[cfg(not(target_os = "linux"))]
    let _ = word;
}
