;;;; sbcl_work.lisp SCENARIO SECONDS: work whose right profile is known. Each prints a JSON object.

(defun thread-seconds ()
  (with-alien ((time (array long 2)))
    (alien-funcall (extern-alien "clock_gettime" (function int int (* t))) 3 (addr time))
    (+ (deref time 0) (/ (deref time 1) 1d9))))

(defmacro timed (&body body)
  `(let ((began (thread-seconds))) ,@body (- (thread-seconds) began)))

(defmacro for-seconds (seconds &body body)
  `(loop with end = (+ (thread-seconds) ,seconds) do (progn ,@body) until (> (thread-seconds) end)))

(defun tell (&rest facts)
  (format t "{~{\"~(~A~)\": ~,6F~^, ~}}~%" facts))

(defun compile-movable (name &optional (factor 31))
  (let ((sb-c::*compile-to-memory-space* :dynamic))
    (compile nil `(sb-int:named-lambda ,name (count)
                    (declare (fixnum count))
                    (let ((x 1))
                      (declare (type (unsigned-byte 32) x))
                      (dotimes (i count x) (setf x (mod (+ (* x ,factor) 7) 1009))))))))

(defun steady (count)
  (declare (fixnum count))
  (let ((x 1))
    (declare (type (unsigned-byte 32) x))
    (dotimes (i count x) (setf x (mod (+ (* x 33) 7) 997)))))

(defvar *kept*)

(defun address-of-kept ()
  (sb-kernel:get-lisp-obj-address (car (last *kept*))))

(defun moving (seconds)
  (gc)
  (setf (generation-number-of-gcs-before-promotion 0) 1000
        *kept* (list (compile-movable 'wanderer)))
  (let ((addresses '()) (wandering 0) (staying 0))
    (loop until (and (> (+ wandering staying) seconds) (>= (length addresses) 25))
          repeat 200
          do (pushnew (ash (address-of-kept) -4) addresses)
             (incf wandering (timed (funcall (car (last *kept*)) 6000000)))
             (incf staying (timed (steady 4000000)))
             (push (compile-movable 'padding) *kept*)
             (sb-sys:scrub-control-stack)
             (gc))
    (tell :addresses (length addresses) :wanderer wandering :steady staying)))

(defun churn ()
  (setf *kept* (make-array 20000))
  (dotimes (i 1000000) (setf (aref *kept* (mod i 20000)) (list i (* i 1d0)))))

(defun collecting (seconds)
  ;; SBCL counts the CPU time of the whole process, and each collection wakes the finalizer thread.
  (sb-impl::finalizer-thread-stop)
  (setf (bytes-consed-between-gcs) (* 4 1024 1024))
  (gc)
  (let* ((before *gc-run-time*)
         (began (get-internal-run-time)))
    (for-seconds seconds (churn))
    (tell :percent (/ (- *gc-run-time* before) 0.01 (- (get-internal-run-time) began)))))

(defun redefining (seconds)
  (dolist (factor '(41 43))
    (setf (fdefinition 'changeling) (compile-movable 'changeling factor))
    (for-seconds (/ seconds 3) (funcall (fdefinition 'changeling) 100000)))
  (setf *kept* (compile-movable 'mortal))
  (for-seconds (/ seconds 3) (funcall *kept* 100000))
  (let ((weak (make-weak-pointer (shiftf *kept* nil))))
    (sb-sys:scrub-control-stack)
    (gc :full t)
    (tell :collected (if (weak-pointer-value weak) 0 1))))

(defun surviving (seconds)
  (setf (bytes-consed-between-gcs) (* 8 1024 1024))
  (let ((end (+ (get-internal-real-time) (* seconds internal-time-units-per-second))))
    (flet ((worker (work)
             (sb-thread:make-thread
              (lambda () (loop do (funcall work) count t until (> (get-internal-real-time) end))))))
      (tell :rounds
            (reduce #'min
                    (list (worker (lambda () (assert (= (funcall (compile-movable 'brief) 2) 176))))
                          (worker (lambda ()
                                    (assert (= (length (sort (loop for i below 9999 collect (- i))
                                                             #'<))
                                               9999))))
                          (worker (lambda ()
                                    (sb-thread:join-thread
                                     (sb-thread:make-thread
                                      (lambda () (ignore-errors (/ 1 (steady 0) 0)) (steady 9999))))))
                          (worker (lambda () (sleep 0.05) (gc :full (zerop (random 9))))))
                    :key #'sb-thread:join-thread)))))

(defgeneric area (shape))

(defmethod area ((shape integer))
  (flet ((side (length)
           (let ((sum 0))
             (dotimes (i length sum)
               (setf sum (+ sum (isqrt i)))))))
    (declare (notinline side))
    (1+ (side shape))))

(defun checked (vector index)
  (declare (simple-vector vector))
  (car (svref vector index)))

(define-alien-callable compare int ((a (* int)) (b (* int)))
  (steady 50)
  (- (deref a) (deref b)))

(defun sort-in-c ()
  (with-alien ((numbers (array int 500)))
    (dotimes (i 500) (setf (deref numbers i) (mod (* i 7919) 503)))
    (alien-funcall (extern-alien "qsort" (function void (* t) size-t size-t system-area-pointer))
                   (addr numbers) 500 4 (alien-sap (alien-callable-function 'compare)))
    (deref numbers 0)))

(defun naming (seconds)
  (for-seconds (/ seconds 3) (area 10000))
  (for-seconds (/ seconds 3) (dotimes (i 100000) (checked #((1)) 0)))
  (for-seconds (/ seconds 3) (sort-in-c))
  (tell))

(defun sleeping (seconds)
  (tell :short (loop repeat (round seconds 0.002)
                     do (steady 100000)
                     count (minusp (alien-funcall (extern-alien "usleep" (function int int))
                                                  1000)))))

(defun threading (seconds)
  (flet ((spawn (name work) (sb-thread:make-thread work :name name))
         (spin () (for-seconds seconds (steady 100000))))
    (mapc #'sb-thread:join-thread
          (list (spawn (format nil "a name of more than 15 bytes, caf~C" (code-char 233)) #'spin)
                (spawn (make-string 40 :initial-element (code-char 955)) #'spin)
                (spawn "a thread that only sleeps" (lambda () (sleep (* 3 seconds))))
                (spawn "before the change"
                       (lambda ()
                         (spin)
                         (gc)
                         (setf (sb-thread:thread-name sb-thread:*current-thread*) "after it")
                         (spin))))))
  (tell))

(when (third *posix-argv*)
  (funcall (intern (string-upcase (second *posix-argv*))) (read-from-string (third *posix-argv*))))
