;;;; Profiles: where they come from, their views, and their files.

(in-package #:vmscope)

(defclass resource ()
  ((handle :initarg :handle :type (or null integer))
   (session :initform *session* :type cons))
  (:documentation "Something that the recorder holds for us, until it is released or collected."))

(defclass profile (resource) ())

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
  (check-session (slot-value resource 'session))
  (or (slot-value resource 'handle) (fail 'not-found "~S is closed" resource)))

(declaim (ftype (function (string resource &rest t) (values t &optional)) call-on))
(defun call-on (primitive resource &rest arguments)
  (sb-sys:with-pinned-objects (resource)
    (apply #'call primitive (handle resource) arguments)))

(declaim (ftype (function (resource) (values null &optional)) release))
(defun release (resource)
  (with-slots (handle session) resource
    (sb-ext:cancel-finalization resource)
    (when (and handle (eq session *session*))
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

(declaim (ftype (function (profile &rest path) (values profile &optional)) find-sources))
(defun find-sources (profile &rest folders)
  "Looks in FOLDERS for the source files that PROFILE lacks, and returns it."
  (dolist (folder folders profile)
    (call-on "find_sources" profile (native-path folder))))

(declaim (ftype (function ((or string keyword) &rest t) (values table &optional)) view))
(defun view (name &rest parameters)
  "One view of :PROFILE, such as :FUNCTIONS, with its parameters and filters as keywords."
  (unsampled
    (let ((profile (profile (getf parameters :profile)))
          (query (query name (without parameters :profile))))
      (make-table (call-on "view" profile query) profile query))))

(declaim (ftype (function (keyword path &rest t) (values list &optional)) export-profile))
(defun export-profile (format path &rest parameters)
  "Writes :PROFILE as :FOLDED, :PPROF, :CALLGRIND or :HTML, and returns the names of the files."
  (unsampled
    (loop for cells in (cells-of (call-on "export" (profile (getf parameters :profile))
                                          (query format (without parameters :profile))
                                          (native-path path)))
          collect (getf cells :path))))

(declaim (ftype (function (profile-designator profile-designator &rest t) (values table &optional))
                diff))
(defun diff (old new &rest parameters)
  "What takes more or less time in NEW, with each change's sampling error."
  (unsampled
    (let ((new (profile new)))
      (sb-sys:with-pinned-objects (new)
        (make-table (call-on "diff" (profile old) (handle new) (encode parameters)))))))

(declaim (ftype (function (table) (values profile &optional)) profile-of))
(defun profile-of (table)
  (or (table-profile table) (fail 'not-found "~S is not part of a profile" table)))

(declaim (ftype (function (row &optional symbol &rest t) (values table &optional)) open-row))
(defun open-row (row &optional how &rest parameters)
  "The next level: a category's code, a function's source, a line's code, a call's target.
HOW may be :CALLERS, :CALLEES, :SOURCE, :INSTRUCTIONS, :MIXED or :HISTOGRAM. The filters of the
row's table go along, and PARAMETERS may add more."
  (unsampled
    (let* ((table (row-table row))
           (found (call-on "row_query" (profile-of table) (table-native table)
                           (position row (rows table)) (query (or how :open) parameters))))
      (view (getf (first (cells-of found)) :query) :profile (profile-of table)))))

(defmethod slot-unbound (class (row row) name)
  (declare (ignore class))
  (let ((how (ecase name (opened nil) (callers :callers) (callees :callees))))
    (setf (slot-value row name)
          (handler-case (rows (open-row row how))
            (not-found () '())))))
