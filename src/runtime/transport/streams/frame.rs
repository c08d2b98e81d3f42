//! One message on a stream: a header, and then its bytes.

use std::io;

use super::Transport;
use crate::Rank;
use crate::transport::raw::TransportError;

/// A message's tag and length, in little-endian order.
pub(super) const HEADER: usize = 12;
/// Payloads up to this size are copied behind their header.
const COALESCE: usize = 1024;
/// The most that is written before other streams have their turn. A socket takes megabytes at once,
/// and what the peer has sent meanwhile would leave the cache before it is read.
const TURN: usize = 512 << 10;

/// The tag and the length.
pub(super) fn parse([a, b, c, d, len @ ..]: [u8; HEADER]) -> (u32, u64) {
    (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(len))
}

/// Writes more of a frame, of which `written` bytes are out. Returns whether all of it is, and then
/// leaves `written` at zero for the next. Sets `busy` if anything moved.
pub(super) fn write(
    transport: &mut impl Transport,
    to: Rank,
    (tag, data): (u32, &[u8]),
    written: &mut usize,
    busy: &mut bool,
) -> Result<bool, TransportError> {
    let mut front = [0; HEADER + COALESCE];
    let (joined, apart) = data.split_at(if data.len() <= COALESCE {
        data.len()
    } else {
        0
    });
    front[..4].copy_from_slice(&tag.to_le_bytes());
    front[4..HEADER].copy_from_slice(&(data.len() as u64).to_le_bytes());
    front[HEADER..][..joined.len()].copy_from_slice(joined);
    let front = &front[..HEADER + joined.len()];
    let apart = &apart[..apart.len().min(written.saturating_add(TURN))];
    while let left @ 1.. = front.len() + apart.len() - *written {
        let result = match written.checked_sub(front.len()) {
            Some(sent) => transport.write(to, &apart[sent..]),
            None if apart.is_empty() => transport.write(to, &front[*written..]),
            None => transport.write_both(to, &front[*written..], apart),
        };
        let Some(count) = moved(to, left, result)? else {
            return Ok(false);
        };
        *written += count;
        *busy = true;
    }
    let is_whole = apart.len() + joined.len() == data.len();
    if is_whole {
        *written = 0;
    }
    Ok(is_whole)
}

/// How many of `asked` bytes a read or write moved, or `None` if it would block.
pub(super) fn moved(
    peer: Rank,
    asked: usize,
    result: io::Result<usize>,
) -> Result<Option<usize>, TransportError> {
    use io::ErrorKind::{Interrupted, InvalidData, WouldBlock};
    let cause = match result {
        Ok(0) => return Err(TransportError::peer_gone(peer)),
        Ok(count) if count <= asked => return Ok(Some(count)),
        Ok(count) => {
            let text = format!("the transport claims to have moved {count} of {asked} bytes");
            io::Error::new(InvalidData, text)
        }
        Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => return Ok(None),
        Err(error) => error,
    };
    Err(TransportError::new(Some(peer), cause))
}
