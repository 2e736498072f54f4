// Living beside the OpenMP threads that PyTorch's kernels run on.
#pragma once

namespace lazuli::run {

/// For this thread alone, which `at::set_num_threads` is not.
void set_openmp_threads(int count);

/// Keeps PyTorch's kernels and the first tier's on the calling thread.
class OneThread {
 public:
  OneThread();
  ~OneThread();
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;

 private:
  int usual_count_;
};

/// After each parallel op, even a copy, OpenMP's threads spin for some 20 ms on the cores that the
/// device's threads need. They sleep instead while OpenMP has more threads than there are cores, so
/// this keeps one more until it has not been called for a second.
void keep_openmp_from_spinning();

}  // namespace lazuli::run
