;;;; Profiles: where they come from, their views, and their files.

(in-package #:vmscope)

(defclass resource ()
  ((handle :initarg :handle :type (or null integer))
   (era :initform *era* :type cons))
  (:documentation "Something that the recorder holds for us, until it is released or collected."))

(defclass profile (resource)
  ((filters :initarg :filters :initform '() :reader filters :type list)))

(defclass connection (resource)
  ((pid :initarg :pid :reader pid :type integer)))

(defgeneric releasing-primitive (resource)
  (:method ((profile profile)) "close")
  (:method ((connection connection)) "disconnect"))

(defmethod initialize-instance :after ((resource resource) &key handle)
  (let ((primitive (releasing-primitive resource)))
    (sb-ext:finalize resource (lambda () (ignore-errors (call primitive handle))) :dont-save t)))

(defmethod print-object ((connection connection) stream)
  (print-unreadable-object (connection stream :type t)
    (format stream "to process ~D" (pid connection))))

(declaim (ftype (function (resource) (values integer &optional)) handle))
(defun handle (resource)
  (check-era (slot-value resource 'era))
  (or (slot-value resource 'handle) (fail 'not-found "~S is closed" resource)))

(declaim (ftype (function (string resource &rest t) (values t &optional)) call-on))
(defun call-on (primitive resource &rest arguments)
  (sb-sys:with-pinned-objects (resource)
    (apply #'call primitive (handle resource) arguments)))

(declaim (ftype (function (resource) (values null &optional)) release))
(defun release (resource)
  (with-slots (handle era) resource
    (sb-ext:cancel-finalization resource)
    (when (and handle (eq era *era*))
      (call (releasing-primitive resource) handle))
    (setf handle nil)))

(deftype path () '(or string pathname))
(deftype profile-designator () '(or null profile connection path))

(declaim (ftype (function (path) (values string &optional)) native-path))
(defun native-path (path)
  "A string is taken as the system spells it, so that * and [ mean nothing."
  (sb-ext:native-namestring
   (merge-pathnames (if (stringp path) (sb-ext:parse-native-namestring path) path)
                    (make-pathname :name nil :type nil :defaults *default-pathname-defaults*))))

(declaim (ftype (function (path &rest path) (values profile &optional)) open-profile))
(defun open-profile (path &rest more)
  "Reads a saved profile. Several are merged."
  (let ((first (make-instance 'profile :handle (call "open" (native-path path)))))
    (if more
        (let ((rest (apply #'open-profile more)))
          (unwind-protect (make-instance 'profile :handle (call-on "merge" first (handle rest)))
            (release first)
            (release rest)))
        first)))

(declaim (ftype (function (&optional profile-designator) (values profile &optional)) profile))
(defun profile (&optional source)
  "A profile of what this process, or a connection, has sampled so far; or that of a file."
  (etypecase source
    (null (make-instance 'profile :handle (call "profile")))
    (profile source)
    (connection (make-instance 'profile :handle (call-on "remote_profile" source)))
    (path (open-profile source))))

(declaim (ftype (function (profile) (values null &optional)) close-profile))
(defun close-profile (profile)
  "Frees a profile now, rather than when it is collected."
  (release profile))

(declaim (ftype (function (path &key (:profile profile-designator)) (values path &optional)) save))
(defun save (path &key profile)
  "Writes a profile to a file. Replaces a profile, but no other kind of file."
  (call-on "save" (profile profile) (native-path path))
  path)

(declaim (ftype (function (profile (or string symbol) list) (values string &optional))
                filtered-query))
(defun filtered-query (profile name parameters)
  (query name (append (without parameters :profile)
                      (loop for (filter value) on (filters profile) by #'cddr
                            unless (or (getf parameters filter)
                                       (search (format nil "~(~A~)=" filter) (string name)))
                              collect filter and collect value))))

(declaim (ftype (function ((or string keyword) &rest t) (values table &optional)) view))
(defun view (name &rest parameters)
  "One view of :PROFILE, such as :FUNCTIONS, with its parameters and filters as keywords."
  (unsampled
    (let ((profile (profile (getf parameters :profile))))
      (make-table (call-on "view" profile (filtered-query profile name parameters)) profile))))

(declaim (ftype (function (keyword path &rest t) (values list &optional)) export-profile))
(defun export-profile (format path &rest parameters)
  "Writes :PROFILE as :FOLDED, :PPROF, :CALLGRIND or :HTML, and returns the names of the files."
  (unsampled
    (let ((profile (profile (getf parameters :profile))))
      (loop for row in (rows (make-table (call-on "export" profile
                                                  (filtered-query profile format parameters)
                                                  (native-path path))))
            collect (cell row :path)))))

(declaim (ftype (function (profile-designator profile-designator &rest t) (values table &optional))
                diff))
(defun diff (old new &rest parameters)
  "What takes more or less time in NEW, with each change's sampling error."
  (unsampled
    (let ((new (profile new)))
      (sb-sys:with-pinned-objects (new)
        (make-table (call-on "diff" (profile old) (handle new) (encode parameters)))))))

(deftype opening () '(member nil :callers :callees :source :mixed :histogram))

(declaim (ftype (function (row opening) (values (or null string) &optional)) key-of))
(defun key-of (row how)
  (and (table-profile (row-table row))
       (getf (cells row) (if how (intern (format nil "~A-KEY" how) :keyword) :key))))

(declaim (ftype (function (row &optional opening) (values table &optional)) open-row))
(defun open-row (row &optional how)
  "The next level: a category's code, a function's source, a line's code, a call's target."
  (view (or (key-of row how)
            (fail 'not-found "~S ~:[does not open any further~;has no ~:*~(~A~)~]" row how))
        :profile (table-profile (row-table row))))

(defmethod slot-unbound (class (row row) name)
  (declare (ignore class))
  (let ((how (ecase name (opened nil) (callers :callers) (callees :callees))))
    (setf (slot-value row name)
          (handler-case (rows (open-row row how))
            (not-found () '())))))
