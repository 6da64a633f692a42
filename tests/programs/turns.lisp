;;; Two functions take turns, and print their CPU seconds.
(defun now () (/ (get-internal-run-time) (float internal-time-units-per-second)))

(macrolet ((define (name factor)
             `(defun ,name (finish &aux (x 0))
                (declare (type (unsigned-byte 32) x))
                (loop while (< (now) finish)
                      do (dotimes (i 100000) (setf x (mod (+ (* x ,factor) i) 1000003))))
                x)))
  (define one 31)
  (define other 37))

(defun time-phase (phase seconds)
  (let ((start (now)))
    (funcall phase (+ start seconds))
    (- (now) start)))

(loop repeat 4
      sum (time-phase #'one 0.45) into one
      sum (time-phase #'other 0.15) into other
      finally (format t "one ~F~%other ~F~%" one other))
