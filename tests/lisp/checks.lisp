;;;; checks.lisp CHECK ARGUMENT...: one check of the Lisp viewer, which must be loaded.

(defpackage #:vmscope-checks (:use #:cl))
(in-package #:vmscope-checks)

(defun crunch (count)
  (declare (fixnum count))
  (let ((x 1))
    (declare (type (unsigned-byte 32) x))
    (dotimes (i count x)
      (setf x (mod (+ (* x 31) 7) 1009)))))

(defun burn (&optional (samples 150))
  (loop with goal = (+ (getf (vmscope:status) :taken) samples)
        do (crunch 3000000)
        until (> (getf (vmscope:status) :taken) goal)))

(defmacro printed (&body body)
  `(with-output-to-string (*standard-output*) ,@body))

(defmacro signals (type text &body body)
  `(assert (search ,text (handler-case (progn ,@body "")
                           (,type (condition) (princ-to-string condition))))))

(defun hottest (view &rest parameters)
  (first (vmscope:rows (apply #'vmscope:view view parameters))))

(defun hottest-is-crunch (&rest parameters)
  (assert (equal (vmscope:cell (apply #'hottest :functions parameters) :name)
                 "vmscope-checks::crunch")))

(defun labels-nest-unwind-and-stay-with-their-thread ()
  (flet ((seen ()
           ;; A spy also sees other threads, such as the finalizer.
           (let ((rows '()) (thread (sb-thread:thread-os-tid sb-thread:*current-thread*)))
             (flet ((read-labels (profile)
                      (setf rows (vmscope:rows
                                  (vmscope:view :labels :profile profile :thread thread)))))
               (vmscope:with-profiling (:rate 4000 :report #'read-labels) (burn 30)))
             (sort (mapcar (lambda (row) (vmscope:cell row :name)) rows) #'string<))))
    (vmscope:label :tenant 7)
    (assert (equal (multiple-value-list (vmscope:with-labels (:route "/a") (values 1 2))) '(1 2)))
    (vmscope:with-labels ("route" "/outer")
      (vmscope:with-labels (:route :inner :tenant nil)
        (assert (equal (seen) '("route=inner"))))
      (catch 'out (vmscope:with-labels (:route "/thrown" :user "x") (throw 'out nil)))
      (assert (equal (seen) '("route=/outer" "tenant=7")))
      (sb-thread:join-thread
       (sb-thread:make-thread
        (lambda () (vmscope:with-labels (:job 1) (assert (equal (seen) '("job=1"))))))))
    (signals vmscope:invalid-argument "empty" (vmscope:with-labels (:route "/b" "" 1)))
    (assert (equal (seen) '("tenant=7")))
    (assert (equal (vmscope:label "tenant" nil) "7"))))

(defun a-block-reports-and-returns-its-values ()
  (let* ((values '())
         (text (printed (setf values (multiple-value-list
                                      (vmscope:with-profiling (:rate 2000) (burn) (values 1 2)))))))
    (assert (equal values '(1 2)))
    (assert (and (search "at 2,000 Hz" text) (search "crunch" text))))
  (assert (not (getf (vmscope:status) :running)))
  (assert (search "(mod (+" (printed (vmscope:annotate 'crunch :source t))))
  (assert (search "imul" (printed (vmscope:annotate #'crunch))))
  (assert (search "imul" (printed (vmscope:annotate))))
  (assert (search "checks.lisp:" (printed (vmscope:report :by :lines))))
  (assert (notany (lambda (row) (search "vmscope::read" (vmscope:cell row :name)))
                  (vmscope:rows (vmscope:view :functions)))))

(defun an-exit-stops-sampling-and-keeps-the-samples ()
  (catch 'out (vmscope:with-profiling () (burn) (throw 'out nil)))
  (assert (not (getf (vmscope:status) :running)))
  (hottest-is-crunch)
  (vmscope:clear)
  (assert (null (vmscope:rows (vmscope:view :functions)))))

(defun a-block-inside-other-sampling-leaves-it-whole ()
  (vmscope:start)
  (burn 300)
  (let ((inner nil))
    (vmscope:with-profiling (:report (lambda (profile) (setf inner profile))) (burn 50))
    (assert (getf (vmscope:status) :running))
    (assert (< 40 (vmscope:cell (hottest :functions :profile inner) :self) 200
               300 (vmscope:cell (hottest :functions) :self)))))

(defun rows-print-and-open-in-the-inspector ()
  (vmscope:with-profiling (:report nil) (burn))
  (let ((row (hottest :categories)))
    (assert (search "% jit>" (prin1-to-string row)))
    (assert (search "Categories" (princ-to-string (vmscope:view :categories))))
    (assert (search "crunch" (printed (let ((*standard-input*
                                              (make-string-input-stream (format nil "1~%q~%"))))
                                        (inspect row)))))
    (assert (find "prolog" (vmscope:rows (vmscope:open-row
                                          (first (vmscope:rows (vmscope:open-row row)))))
                  :key (lambda (row) (vmscope:cell row :text)) :test #'equal)))
  (assert (search "burn" (princ-to-string (vmscope:open-row (hottest :functions) :callers)))))

(defun the-prompt-leads-down-and-survives-mistakes ()
  (vmscope:with-profiling (:report nil) (burn))
  (let ((text (printed (vmscope:browse
                        nil (make-two-way-stream
                             (make-string-input-stream
                              (format nil "~{~A~%~}" '("999" "nonsense" "callers 1" "back" "code" "1"
                                                       "hot" "" "up" "help" "views")))
                             *standard-output*)))))
    (dolist (expected '("no row 999" "no view 'nonsense'" "burn" "imul" "save PATH" "timeline"))
      (assert (search expected text) () "no ~S in ~A" expected text))))

(defun files-are-saved-opened-merged-compared-and-exported ()
  (vmscope:with-profiling (:report nil) (burn))
  (let ((path (vmscope:save "a [odd*] name.vmscope"))
        (self (vmscope:cell (hottest :functions) :self)))
    (assert (= (vmscope:cell (hottest :functions :profile path) :self) self))
    (hottest-is-crunch :profile (vmscope:open-profile path path))
    (assert (search "crunch" (princ-to-string (vmscope:diff path nil))))
    (assert (probe-file (first (vmscope:export-profile :folded "out.folded" :profile path))))))

(defun failures-are-conditions ()
  (signals vmscope:invalid-argument "rate" (vmscope:start :rate 0))
  (assert (not (getf (vmscope:status) :running)))
  (signals vmscope:vmscope-error "missing.vmscope" (vmscope:open-profile "missing.vmscope"))
  (signals vmscope:bad-file "profile" (vmscope:open-profile *load-truename*))
  (vmscope:with-profiling (:report nil) (burn))
  (signals vmscope:not-found "a&b%" (vmscope:annotate "a&b%"))
  (signals vmscope:not-found ":SELF-PERCENT" (vmscope:cell (hottest :functions) :nonsense))
  (let ((profile (vmscope:profile)))
    (vmscope:close-profile profile)
    (signals vmscope:not-found "closed" (vmscope:report :profile profile))))

(defun a-connection-samples-another-process (pid)
  (let ((connection (vmscope:connect (parse-integer pid))))
    (vmscope:start :connection connection :rate 2000)
    (loop until (> (getf (vmscope:status connection) :taken) 200) do (sleep 0.05))
    (vmscope:stop connection)
    (hottest-is-crunch :profile connection)
    (vmscope:disconnect connection)))

(defun serve ()
  (vmscope:listen)
  (format t "ready~%")
  (finish-output)
  (loop (crunch 1000000)))

(defvar *before*)

(defun save-while-sampling (path)
  (vmscope:start :rate 10000)
  (vmscope:listen)
  (burn)
  (setf *before* (vmscope:view :functions))
  (sb-ext:save-lisp-and-die
   path :executable t
        :toplevel (lambda ()
                    (sb-ext:disable-debugger)
                    (assert (not (getf (vmscope:status) :running)))
                    (signals vmscope:not-found "image was saved" (princ *before*))
                    (vmscope:with-profiling () (burn))
                    (sb-ext:gc :full t))))
