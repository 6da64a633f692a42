;;; Two loops, each with one line that ends in a slow instruction:
;;; sbcl --script slow_lines.lisp divide|load SECONDS
(defconstant +rounds+ 100000)
(defconstant +cells+ (ash 1 22))

(defun divide (x)
  (declare (double-float x))
  (let ((sum 0))
    (declare (fixnum sum))
    (dotimes (i +rounds+ (values x sum))
      (setf x (/ 3.7d0 (/ 3.7d0 (/ 3.7d0 (/ 3.7d0 x))))) ; slow divide
      (setf sum (logxor sum i)))))

(defun load-cells (at cells)
  (declare (fixnum at) (type (simple-array fixnum (*)) cells))
  (let ((sum 0))
    (declare (fixnum sum))
    (dotimes (i +rounds+ (values at sum))
      (setf at (aref cells at)) ; slow load
      (setf sum (logxor sum i)))))

(defun main (kind seconds)
  (let* ((loads (string= kind "load"))
         (cells (make-array (if loads +cells+ 0) :element-type 'fixnum))
         (at 0))
    (dotimes (i (length cells))
      (setf (aref cells i) (mod (+ (* i 20077) 12345) +cells+)))
    (loop with end = (+ (get-internal-run-time)
                        (* (read-from-string seconds) internal-time-units-per-second))
          while (< (get-internal-run-time) end)
          do (if loads (setf at (load-cells at cells)) (divide 1.3d0)))))

(apply #'main (rest sb-ext:*posix-argv*))
