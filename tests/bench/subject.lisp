;;; Evaluates each form of its input, and prints the number that it gives.
(eval-when (:compile-toplevel :load-toplevel :execute)
  (require :sb-sprof))

(defpackage #:subject (:use #:common-lisp))
(in-package #:subject)

(defconstant +stall+ 4000)

(defun now ()
  (multiple-value-bind (seconds nanoseconds) (sb-unix::clock-gettime 1) ; CLOCK_MONOTONIC
    (+ (* seconds 1000000000) nanoseconds)))

(defun watch (seconds)
  (let* ((start (now)) (last start) (end (+ start (round (* seconds 1d9))))
         (x 0) (steady 0) (steps 0) (stalls 0))
    (declare (fixnum start last end steady steps stalls) (type (unsigned-byte 32) x))
    (loop while (< last end)
          do (dotimes (i 200) (setf x (mod (+ (* x 31) i) 1000003)))
             (let ((step (- (now) last)))
               (cond ((< step +stall+) (incf steady step) (incf steps))
                     (t (incf stalls)))
               (incf last step)))
    (values (/ (- last start) (* steady (+ 1d0 (/ stalls steps)))) x)))

(defun window (seconds &optional (depth 20))
  (if (plusp depth)
      (abs (window seconds (1- depth)))
      (watch seconds)))

(defun theirs (seconds)
  (sb-sprof:reset)
  (sb-sprof:start-profiling :sample-interval 0.001)
  (window seconds)
  (prog1 (window seconds)
    (sb-sprof:stop-profiling)))

(loop for form = (read *standard-input* nil)
      while form
      do (format t "~F~%" (let ((*standard-output* (make-broadcast-stream))) (eval form)))
         (finish-output))
