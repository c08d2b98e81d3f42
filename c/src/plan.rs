//! Persistent plans, and their runs in flight.

use std::ffi::{c_char, c_void, CString};
use std::ptr;

use crate::any::{AnyPlan, AnyRequest};
use crate::arguments::{free, handle, one, one_mut, place, Buffers};
use crate::calls::Call;
use crate::comm::Comm;
use crate::status::{guard, Status};

/// A call that is built and checked once, and run many times. One thread uses it at a time.
pub struct Plan {
    plan: AnyPlan,
    has_output: bool,
    in_place: bool,
    ran: CString,
}

/// A run in flight. One thread uses it at a time.
pub struct Request(AnyRequest);

/// Builds a plan together with the other ranks. It keeps nothing that `call` points to.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_plan_new(
    comm: *const Comm,
    call: *const Call,
    plan: *mut *mut Plan,
) -> Status {
    let place = place(plan, "plan");
    Comm::together(
        comm,
        |comm| {
            let given = one(call, "call")?;
            Ok((given, given.read(comm.ranks())?, place?))
        },
        |comm, (given, call, place)| {
            let plan: AnyPlan = map!(comm, it => it.plan(&call)?);
            *place = handle(Plan {
                has_output: given.has_output(comm.rank()),
                in_place: given.in_place,
                ran: CString::new(with!(&plan, it => it.ran())).unwrap_or_default(),
                plan,
            });
            Ok(())
        },
    )
}

/// The algorithm that it runs, with every parameter, or NULL for NULL. It lasts as long as `plan`.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_plan_algorithm(plan: *const Plan) -> *const c_char {
    plan.as_ref().map_or(ptr::null(), |plan| plan.ran.as_ptr())
}

/// Runs it and waits for the end. Only this rank hears of a bad argument, and may try again.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_plan_run(
    plan: *mut Plan,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
) -> Status {
    guard(|| {
        let plan = one_mut(plan, "plan")?;
        let buffers = Buffers((input, input_len), (output, output_len));
        let (input, output) = buffers.slices(plan.has_output, plan.in_place)?;
        Ok(with!(&mut plan.plan, it => it.run(input, output))?)
    })
}

/// Starts a run. Until gatherkit_request_wait, nothing may change the input or use the output.
/// A plan has one run at a time, and runs of different plans may be started in any order.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_plan_start(
    plan: *mut Plan,
    input: *const c_void,
    input_len: usize,
    output: *mut c_void,
    output_len: usize,
    request: *mut *mut Request,
) -> Status {
    guard(|| {
        let (request, plan) = (place(request, "request")?, one_mut(plan, "plan")?);
        let buffers = Buffers((input, input_len), (output, output_len));
        let (input, output) = buffers.slices(plan.has_output, plan.in_place)?;
        *request = handle(Request(
            map!(&mut plan.plan, it => it.start_borrowed(input, output)?),
        ));
        Ok(())
    })
}

/// Frees it, unless it is NULL. A request of its own goes on.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_plan_free(plan: *mut Plan) {
    free(plan);
}

/// Does whatever can be done without waiting, and says whether gatherkit_request_wait would now
/// return at once, as it would after a failure.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_request_test(request: *mut Request, done: *mut bool) -> Status {
    guard(|| {
        let done = one_mut(done, "done")?;
        *done = true;
        *done = with!(&mut one_mut(request, "request")?.0, it => it.test())?;
        Ok(())
    })
}

/// Waits for the end, and frees the request whatever it returns. Every request needs this call.
#[no_mangle]
pub unsafe extern "C" fn gatherkit_request_wait(request: *mut Request) -> Status {
    guard(|| {
        let request = Box::from_raw(one_mut(request, "request")?);
        with!(request.0, it => it.wait())?;
        Ok(())
    })
}
