//! Tables that events visit in no order.

/// An empty table with room for `len` items. Where it is large it asks for huge pages, without
/// which a job of 100,000 ranks misses the TLB on most events.
pub(crate) fn table<T>(len: usize) -> Vec<T> {
    let mut table = Vec::<T>::with_capacity(len);
    #[cfg(target_os = "linux")]
    if size_of::<T>() * len >= 4 << 20 {
        const PAGE: usize = 4096;
        let start = table.as_mut_ptr().cast::<libc::c_void>();
        let (first, bytes) = (start.map_addr(|at| at & !(PAGE - 1)), size_of::<T>() * len);
        // SAFETY: this advice changes no byte and no permission, and a refusal does no harm.
        unsafe { libc::madvise(first, bytes + start.addr() % PAGE, libc::MADV_HUGEPAGE) };
    }
    table
}

/// A [`table`] of these items.
pub(crate) fn table_of<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut table = table(items.size_hint().0);
    table.extend(items);
    table
}
