;;; Evaluates each form of its input, and prints the number that it gives.
(eval-when (:compile-toplevel :load-toplevel :execute)
  (require :asdf)
  (require :sb-sprof))
(eval-when (:compile-toplevel :load-toplevel :execute)
  (let ((*standard-output* (make-broadcast-stream)))
    (asdf:load-system :vmscope)))

(defpackage #:subject (:use #:common-lisp))
(in-package #:subject)

(defun deep (steps &optional (depth 20))
  (declare (fixnum steps depth))
  (if (plusp depth)
      (1+ (the fixnum (deep steps (1- depth))))
      (let ((x 0))
        (declare (type (unsigned-byte 32) x))
        (dotimes (i steps x)
          (setf x (mod (+ (* x 31) (logand i 255)) 1000003))))))

(defun now ()
  (multiple-value-bind (seconds nanoseconds) (sb-unix::clock-gettime 1) ; CLOCK_MONOTONIC
    (+ seconds (* nanoseconds 1d-9))))

(defun window (steps)
  (let ((start (now)))
    (deep steps)
    (- (now) start)))

(defun ours (rate steps)
  (vmscope:start :rate rate)
  (deep steps) ; the first sample after a start describes the code
  (prog1 (window steps)
    (vmscope:stop)
    (vmscope:clear)))

(defun theirs (rate steps)
  (sb-sprof:reset)
  (sb-sprof:start-profiling :sample-interval (/ 1.0 rate))
  (deep steps) ; the first sample after a start describes the code
  (prog1 (window steps)
    (sb-sprof:stop-profiling)))

(defun their-samples ()
  (let ((graph (sb-sprof:report :type :flat :stream (make-broadcast-stream))))
    (sb-sprof::call-graph-nsamples graph)))

(loop for form = (read *standard-input* nil)
      while form
      do (format t "~F~%" (let ((*standard-output* (make-broadcast-stream))) (eval form)))
         (finish-output))
