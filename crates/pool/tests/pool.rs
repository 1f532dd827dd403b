//! The pool's promises: every task once, under any load, and no harm from panics, forks or idleness.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use polykern_pool::Pool;

fn runs_each_once(pool: &Pool, tasks: usize) -> bool {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    pool.run(tasks, |task| _ = runs[task].fetch_add(1, Relaxed));
    runs.iter().all(|count| count.load(Relaxed) == 1)
}

/// Returns only if two threads are in the job at once.
fn uses_a_worker(pool: &Pool) {
    let both = Barrier::new(2);
    pool.run(2, |_| _ = both.wait());
}

#[test]
fn concurrent_and_nested_callers_get_every_task_once() {
    for threads in [1, 2, 3, 5] {
        let pool = Pool::new(threads, None);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert!((0..2000).all(|round| runs_each_once(&pool, round % 23))));
            }
        });
        pool.run(4, |_| assert!(runs_each_once(&pool, 7)));
    }
}

#[test]
fn the_first_error_wins_and_a_panic_reaches_the_caller() {
    let pool = Pool::new(3, None);
    assert_eq!(pool.try_run(100, |task| if task % 10 == 7 { Err(task) } else { Ok(()) }), Err(7));
    let job = std::panic::AssertUnwindSafe(|| pool.run(100, |task| assert_ne!(task, 99)));
    assert!(std::panic::catch_unwind(job).is_err());
    assert!(runs_each_once(&pool, 100));
}

#[test]
fn a_sleeping_worker_wakes() {
    let pool = Pool::new(2, None);
    for pause in [0, 240, 260, 1200, 1300, 5000] {
        uses_a_worker(&pool);
        std::thread::sleep(std::time::Duration::from_micros(pause));
    }
    assert!(runs_each_once(&pool, 9));
}

#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_gets_workers_of_its_own() {
    let pool = Pool::new(2, None);
    uses_a_worker(&pool);
    // SAFETY: the child uses only the pool, and leaves without running the test harness's code.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            uses_a_worker(&pool);
            libc::_exit(i32::from(!runs_each_once(&pool, 50)));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0);
    }
}
