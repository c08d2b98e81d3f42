//! Memory that the ranks of a node share. It never has a name in any folder, so nothing is left
//! behind however they end: the others open the first rank's through `/proc`.

use std::ffi::CString;
use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::transport::shm::SharedMemory;
use crate::{Layout, Rank};

pub(super) fn random<V: Pod>() -> io::Result<V> {
    let mut value = V::zeroed();
    File::open("/dev/urandom")?.read_exact(bytemuck::bytes_of_mut(&mut value))?;
    Ok(value)
}

/// Where a rank's memory is, in case it turns out to be the first of its node.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Offer {
    /// The same for ranks with one kernel, one user, and one view of processes and of the network.
    pub(super) host: u64,
    /// The same for ranks with one kernel, as in the containers of a host.
    pub(super) kernel: u64,
    /// Part of the file's description, which shows that it is the right one.
    name: u64,
    process: u32,
    descriptor: u32,
}

// SAFETY: it is all integers, with no padding.
unsafe impl Zeroable for Offer {}
// SAFETY: as above.
unsafe impl Pod for Offer {}

/// Its `host` and its `kernel`.
fn whereabouts() -> io::Result<(u64, u64)> {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(&fs::read("/proc/sys/kernel/random/boot_id")?);
    let kernel = hasher.finish();
    hasher.write_u32(fs::metadata("/proc/self")?.uid());
    for namespace in ["/proc/self/ns/pid", "/proc/self/ns/net"] {
        hasher.write_u64(fs::metadata(namespace)?.ino());
    }
    Ok((hasher.finish(), kernel))
}

fn label(name: u64) -> String {
    format!("gatherkit-{name:016x}")
}

impl Offer {
    /// It holds while the file, which is still empty, is open.
    pub(super) fn new() -> io::Result<(Self, File)> {
        let name = random()?;
        let label = CString::new(label(name))?;
        // SAFETY: the label ends in a zero byte, and nothing else owns a new descriptor.
        let file = match unsafe { libc::memfd_create(label.as_ptr(), libc::MFD_CLOEXEC) } {
            ..0 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            fd => unsafe { File::from_raw_fd(fd) },
        };
        let (process, descriptor) = (std::process::id(), file.as_raw_fd() as u32);
        // A rank that cannot tell where it is counts as alone there.
        let (host, kernel) = whereabouts().unwrap_or((name, name));
        Ok((
            Self {
                host,
                kernel,
                name,
                process,
                descriptor,
            },
            file,
        ))
    }

    /// Joins `rank`'s node. Only that node's ranks use this offer, each once and with this layout.
    pub(super) fn attach(&self, layout: &Layout, rank: Rank) -> io::Result<SharedMemory> {
        let path = format!("/proc/{}/fd/{}", self.process, self.descriptor);
        let is_right = |path: &str| {
            let is_named = fs::read_link(path)?
                .to_string_lossy()
                .contains(&label(self.name));
            is_named
                .then_some(())
                .ok_or(io::Error::from(io::ErrorKind::NotFound))
        };
        is_right(&path)?;
        let file = File::options().read(true).write(true).open(path)?;
        is_right(&format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        let ranks = layout.ranks_on(layout.node_index(rank)).len();
        if ranks > SharedMemory::MAX_RANKS {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let len = SharedMemory::region_len(ranks);
        file.set_len(len as u64)?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping, at an address that the system chooses.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, fd, 0) };
        let start = NonNull::new(start).filter(|_| start != libc::MAP_FAILED);
        let start = start.ok_or_else(io::Error::last_os_error)?;
        let mapping = Arc::new(Mapping(start.as_ptr().expose_provenance(), len));
        // SAFETY: the file began as zeros, and the end keeps it mapped.
        Ok(unsafe { SharedMemory::attach(start.cast(), layout, rank) }.keeping(mapping))
    }
}

/// Its address and its length.
#[derive(Debug)]
struct Mapping(usize, usize);

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: we mapped it, and the end that used it is gone.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.0), self.1) };
    }
}
