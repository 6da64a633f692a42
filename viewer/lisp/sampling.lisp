;;;; Sampling this process or another.

(in-package #:vmscope)

(declaim (ftype (function (string (or null connection) &rest t) (values t &optional)) call-for))
(defun call-for (primitive connection &rest arguments)
  (if connection
      (apply #'call-on (format nil "remote_~A" primitive) connection arguments)
      (apply #'call primitive arguments)))

(declaim (ftype (function (&rest t &key (:connection (or null connection)) (:rate t) (:mode t)
                                  (:budget t) (:last t) (:trigger t) (:source-path t))
                          (values null &optional))
                start))
(defun start (&rest options &key connection rate mode budget last trigger source-path)
  "Starts sampling all threads, or those of a CONNECTION, or goes on after STOP.
RATE is in samples a second, up to 10,000. MODE is :CPU, or :WALL to see where threads wait too.
BUDGET lowers the rate to keep the cost under that percentage. LAST keeps only so many seconds.
SOURCE-PATH is a string, the folder in which to look for source files. It may be repeated."
  (declare (ignore rate mode budget last trigger source-path))
  (call-for "start" connection (encode (without options :connection))))

(declaim (ftype (function (&optional (or null connection)) (values list &optional))
                stop clear status))

(defun stop (&optional connection)
  "Pauses sampling and keeps the samples."
  (call-for "stop" connection))

(defun clear (&optional connection)
  "Discards the samples taken so far."
  (call-for "clear" connection))

(defun status (&optional connection)
  "A property list: whether sampling is :RUNNING, how, and what it has :TAKEN, :LOST and :COST."
  (unsampled
    (loop for (name value) on (first (cells-of (call-for "status" connection))) by #'cddr
          collect name collect (if (member name '(:running :attached)) (plusp value) value))))

(declaim (ftype (function () (values null &optional)) listen))
(defun listen ()
  "Lets vmscope attach, and CONNECT, reach this process and its later forks."
  (call "listen"))

(declaim (ftype (function (integer) (values connection &optional)) connect))
(defun connect (pid)
  "A connection to a process that listens, and to its workers."
  (make-instance 'connection :handle (call "connect" pid) :pid pid))

(declaim (ftype (function (connection) (values null &optional)) disconnect))
(defun disconnect (connection)
  "Stops a connection's sampling and frees its samples. Profiles that were taken stay open."
  (release connection))

(declaim (ftype (function (function &rest t &key (:report t) &allow-other-keys) *)
                call-with-profiling))
(defun call-with-profiling (body &rest options &key (report t) &allow-other-keys)
  (let ((spy (call "spy_begin" (encode (without options :report))))
        (profile nil))
    (multiple-value-prog1 (unwind-protect (funcall body)
                            (setf profile (make-instance 'profile :handle (call "spy_end" spy))))
      (unsampled
        (typecase report
          (null (release profile))
          (function (funcall report profile))
          (t (report :profile profile :by (and (keywordp report) report))))))))

(defmacro with-profiling ((&rest options &key report rate mode budget last trigger source-path)
                          &body body)
  "Evaluates BODY under the profiler, and returns its values. The options are those of START.
REPORT is T to print an overview, the name of a view, a function to call with the profile, or NIL.
Uses of it may nest and overlap, and leave any other recording as it was. Unless START has begun
one, the samples stay for REPORT, ANNOTATE, BROWSE and SAVE."
  (declare (ignore report rate mode budget last trigger source-path))
  `(call-with-profiling (lambda () ,@body) ,@options))
