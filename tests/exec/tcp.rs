//! The built-in TCP transport, on the loopback interface. The ranks are threads.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use gatherkit::exec::{Communicator, Error};
use gatherkit::schedule::{Op, Round};
use gatherkit::transport::tcp::{Meeting, MeetingError, Tcp};
use gatherkit::transport::{RawTransport, conformance};
use gatherkit::{Collective, Problem, Rank, Registry, Spec};

use super::support::{Case, PATIENCE, each, over};

/// Every rank's meeting, and their address.
fn meetings(ranks: usize) -> (Vec<Meeting>, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let others = (1..ranks).map(|rank| Meeting::new(address, rank, ranks));
    let all = [Meeting::hosted_on(listener, ranks)]
        .into_iter()
        .chain(others);
    (
        all.map(|it| it.token("secret").timeout(PATIENCE)).collect(),
        address,
    )
}

fn joined(parts: &[u32], shared_memory: bool) -> Vec<Tcp> {
    each(meetings(parts.len()).0, |meeting| {
        let part = parts[meeting.rank()];
        meeting
            .part(part)
            .shared_memory(shared_memory)
            .join()
            .unwrap()
    })
}

fn works(comm: &Communicator<Tcp>) {
    assert!(Case::new(Collective::Allgather, "ring", vec![100; comm.ranks()]).check(comm, 0));
}

#[test]
fn it_conforms_with_shared_memory_and_without() {
    for shared_memory in [true, false] {
        each(joined(&[7, 3, 7], shared_memory), |end| {
            assert_eq!(end.layout().ranks_on(0), [0, 2].map(Rank::new));
            assert_eq!(end.capabilities().node_multicast(), shared_memory);
            conformance::check(end).unwrap();
        });
    }
    over(joined(&[0], true), |comm| works(&comm));
}

#[test]
fn ranks_make_no_connection_before_they_need_it() {
    each(joined(&[0; 12], false), |mut end| {
        let (next, before) = [1, 11]
            .map(|hop| Rank::new((end.rank().get() + hop) % 12))
            .into();
        assert!(format!("{end:?}").contains("connections: 0"));
        let (mut got, mut complete) = ([0], Vec::new());
        // SAFETY: the one buffer is static, and the other outlives its message.
        unsafe {
            end.send(0, next, 0, b"x").unwrap();
            end.recv(1, before, 0, &mut got[..]).unwrap();
        }
        while !complete.contains(&1) {
            end.progress(&mut complete).unwrap();
            thread::yield_now();
        }
        // It may have made a third, to see whether a slow peer lives, and been sent a fourth.
        let state = format!("{end:?}");
        assert!((2..=4).any(|count| state.contains(&format!("connections: {count},"))));
        end
    });
}

#[test]
fn auto_brings_a_large_block_into_each_host_once() {
    let placements: [fn(u32) -> u32; 2] = [|rank| rank / 3, |rank| rank % 4];
    for place in placements {
        let ends = joined(&Vec::from_iter((0..12).map(place)), true);
        assert_eq!(ends[0].ranks_on_host(), 12);
        for bytes in [16 << 10, 64 << 10, 256 << 10, 1 << 20] {
            let problem = Problem::builder(Collective::Allgather, ends[0].layout().clone());
            let problem = problem.bytes(bytes).capabilities(ends[0].capabilities());
            let schedule =
                Registry::builtin().schedule(&problem.build().unwrap(), &Spec::new("auto"));
            let (schedule, mut round, mut crossing) = (schedule.unwrap(), Round::default(), 0);
            for rank in (0..12).map(Rank::new) {
                for index in 0..schedule.rounds(rank) {
                    schedule.round(rank, index, &mut round);
                    for op in round.ops() {
                        if let Op::Recv { from, span, .. } = op
                            && place(from.get()) != place(rank.get())
                        {
                            crossing += span.len();
                        }
                    }
                }
            }
            assert_eq!(crossing, 4 * 9 * bytes, "{}", schedule.ran());
        }
    }
}

/// Connections that say nothing, too little, nonsense or a great deal.
fn pester(address: SocketAddr) -> Vec<TcpStream> {
    let wrong_token = [&b"gatherkit\0tc"[..], &1u32.to_ne_bytes(), &[0xff; 400]].concat();
    let words: [&[u8]; 4] = [
        b"gatherkit",
        b"GET / HTTP/1.1\r\n\r\n",
        &[0xff; 5000],
        &wrong_token,
    ];
    let silent = std::iter::repeat_n(&b""[..], 120);
    let say = |words| {
        let mut stream = TcpStream::connect(address).unwrap();
        let _ = stream.write_all(words);
        stream
    };
    words.into_iter().chain(silent).map(say).collect()
}

#[test]
fn strangers_and_duplicates_do_not_hold_up_a_meeting() {
    let (mut meetings, address) = meetings(3);
    let last = meetings.pop().unwrap();
    thread::scope(|scope| {
        let run = |meeting: Meeting| meeting.join().map(|end| works(&Communicator::new(end)));
        let host = meetings.remove(0);
        scope.spawn(move || run(host).unwrap());
        let _strangers = [pester(address), pester(address)];
        let stray = |rank, ranks, token| Meeting::new(address, rank, ranks).token(token);
        for (meeting, words) in [
            (stray(1, 3, "other"), "its token is another"),
            (stray(1, 3, ""), "its token is another"),
            (stray(1, 4, "secret"), "its job has 3 ranks, not 4"),
            (
                stray(1, 3, "secret").shared_memory(false),
                "using shared memory",
            ),
        ] {
            let error = meeting.join().unwrap_err();
            assert!(error.to_string().ends_with(words), "{error}");
        }
        let (mut newer, mut answer) = (TcpStream::connect(address).unwrap(), Vec::new());
        newer
            .write_all(&[&b"gatherkit\0tc"[..], &9u32.to_ne_bytes()].concat())
            .unwrap();
        newer.read_to_end(&mut answer).unwrap();
        assert!(answer.ends_with(b"version 1 of the protocol, and this rank 9"));
        // Whichever of two ranks 1 comes second is refused, and only then does the last rank come.
        let (tell, told) = std::sync::mpsc::channel();
        for (twin, tell) in [
            (meetings.remove(0), tell.clone()),
            (stray(1, 3, "secret"), tell),
        ] {
            scope.spawn(move || tell.send(run(twin)).unwrap());
        }
        let error = told.recv().unwrap().unwrap_err();
        assert!(error.to_string().ends_with("another rank 1"), "{error}");
        run(last).unwrap();
        told.recv().unwrap().unwrap();
    });
}

/// The one address at which a rank listens, from its description.
fn address_of(end: &Tcp) -> SocketAddr {
    let text = format!("{end:?}");
    let (_, rest) = text.split_once("address: ").unwrap();
    rest.split_once(',').unwrap().0.parse().unwrap()
}

#[test]
fn strangers_do_not_get_into_a_job() {
    let ends = joined(&[0, 1], true);
    assert!(address_of(&ends[1]).ip().is_loopback());
    let _strangers = pester(address_of(&ends[1]));
    over(ends, |comm| works(&comm));
}

#[test]
fn missing_ranks_are_named_to_all() {
    let (mut meetings, address) = meetings(5);
    meetings.retain(|meeting| meeting.rank() % 2 == 0 && meeting.rank() < 4);
    let errors = each(meetings, |meeting| match meeting.rank() {
        0 => meeting.join().unwrap_err(),
        _ => meeting
            .timeout(Duration::from_millis(200))
            .join()
            .unwrap_err(),
    });
    for error in errors {
        assert!(
            error.to_string().contains("ranks 1, 3, 4 did not come"),
            "{error}"
        );
    }
    // Something that is not rank 0 has the address, and promises four gigabytes.
    let impostor = TcpListener::bind((address.ip(), 0)).unwrap();
    let meeting = Meeting::new(impostor.local_addr().unwrap(), 1, 2);
    let joiner = thread::spawn(|| meeting.join().unwrap_err());
    let (mut stream, _) = impostor.accept().unwrap();
    stream.write_all(&[0xff; 8]).unwrap();
    assert!(matches!(
        joiner.join().unwrap(),
        MeetingError::System { .. }
    ));
}

#[test]
fn a_rank_that_leaves_is_named_whether_or_not_it_ever_connected() {
    for has_talked in [true, false] {
        let errors = each(joined(&[0, 1], true), |end| {
            let comm = Communicator::new(end).with_checks(false);
            if has_talked {
                works(&comm);
            }
            (comm.rank().index() == 0).then(|| comm.gather(&[0u8], &mut [0; 2], 0).unwrap_err())
        });
        assert!(
            matches!(errors[0], Some(Error::Transport { peer, .. }) if peer == Some(Rank::new(1)))
        );
    }
}

#[test]
fn what_a_rank_sent_before_it_left_still_arrives() {
    let mut comms = joined(&[0, 1], true)
        .into_iter()
        .map(|end| Communicator::new(end).with_checks(false));
    let (root, mut all) = (comms.next().unwrap(), [0; 2000]);
    comms
        .next()
        .unwrap()
        .gather(&[7u8; 1000], &mut [], 0)
        .unwrap();
    root.gather(&[7u8; 1000], &mut all, 0).unwrap();
    assert_eq!(all, [7; 2000]);
}
