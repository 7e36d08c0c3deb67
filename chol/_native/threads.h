// Shares a job's members among threads that live for one call, so there is no pool to outlive a fork.
#pragma once

#include <Python.h>

#include <atomic>
#include <cstdlib>

#include "job.h"

namespace chol {

class Team {
  public:
    Team(const Routine &routine, const Job &job, Index threads)
        : routine_(routine), job_(job), scratch_bytes_(routine.scratch_bytes(job)) {
        const Index groups = (job.count + routine.group - 1) / routine.group;
        threads_ = greater(1, lesser(lesser(threads, MAX_THREADS), groups));
        // Several shares each, so that a thread on a busy core does not hold the others up.
        share_ = routine.group * (threads_ == 1 ? groups : greater(1, groups / (8 * threads_)));
    }

    // False if no thread found memory for its scratch. It needs no GIL. Python's own portable threads are used
    // because they tie the wheel to no recent C or C++ library.
    bool run() {
        Helper helpers[MAX_THREADS];
        Index started = 0;
        while (started + 1 < threads_ && start(helpers[started])) ++started;
        work();
        for (Index i = 0; i < started; ++i) {
            PyThread_acquire_lock(helpers[i].busy, WAIT_LOCK);
            PyThread_release_lock(helpers[i].busy);
            PyThread_free_lock(helpers[i].busy);
        }
        return next_ >= job_.count;
    }

  private:
    static constexpr Index MAX_THREADS = 256;

    struct Helper {
        Team *team;
        PyThread_type_lock busy;
    };

    bool start(Helper &helper) {
        helper = {this, PyThread_allocate_lock()};
        if (!helper.busy) return false;
        PyThread_acquire_lock(helper.busy, WAIT_LOCK);
        if (PyThread_start_new_thread(help, &helper) != static_cast<unsigned long>(-1)) return true;
        PyThread_release_lock(helper.busy);
        PyThread_free_lock(helper.busy);
        return false;
    }

    static void help(void *argument) {
        const Helper helper = *static_cast<Helper *>(argument);
        helper.team->work();
        PyThread_release_lock(helper.busy);
    }

    void work() {
        void *scratch = nullptr;
        if (scratch_bytes_ && posix_memalign(&scratch, 64, scratch_bytes_)) return;
        for (Index begin; (begin = next_.fetch_add(share_)) < job_.count;) {
            routine_.run(job_, begin, lesser(begin + share_, job_.count), scratch);
        }
        std::free(scratch);
    }

    const Routine &routine_;
    const Job &job_;
    const std::size_t scratch_bytes_;
    Index threads_, share_;
    std::atomic<Index> next_{0};
};

}  // namespace chol
