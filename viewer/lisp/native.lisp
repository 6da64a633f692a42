;;;; Calls the recorder's primitives, and reads the rows that they return.

(in-package #:vmscope)

(define-condition vmscope-error (error)
  ((message :initarg :message :reader message :type string))
  (:documentation "Something that vmscope cannot do. Its report names the cause.")
  (:report (lambda (condition stream) (write-string (message condition) stream))))

(define-condition invalid-argument (vmscope-error) ())
(define-condition not-found (vmscope-error) ())
(define-condition ambiguous-name (vmscope-error) ())
(define-condition bad-file (vmscope-error) ())
(define-condition system-failure (vmscope-error) ())

(declaim (ftype (function (symbol string &rest t) nil) fail))
(defun fail (type control &rest arguments)
  (error type :message (format nil "~?" control arguments)))

;;; The library

(defparameter *soname* "libvmscope.so.0")

(defparameter *installed-recorder*
  (let ((source #.(namestring (truename (or *compile-file-truename* *load-truename*)))))
    (format nil "~A/../../../../lib/~A" (subseq source 0 (position #\/ source :from-end t))
            *soname*)))

(defvar *session* (list :session)
  "Handles and pointers hold only while this is the same object: until the image is saved.")

(declaim (ftype (function () (values cons &optional)) end-session))
(defun end-session ()
  (setf *session* (list :session)))

(pushnew 'end-session sb-ext:*save-hooks*)

(declaim (ftype (function (string fixnum) (values (or null integer) &optional)) open-library))
(defun open-library (name flags)
  (let ((handle (sb-sys:without-interrupts
                  (sb-alien:alien-funcall
                   (sb-alien:extern-alien "dlopen" (function sb-alien:unsigned-long
                                                             sb-alien:c-string sb-alien:int))
                   name flags))))
    (and (plusp handle) handle)))

;; LOAD-SHARED-OBJECT is not used, or a saved core would not start where vmscope is missing.
(declaim (ftype (function () (values integer &optional)) recorder))
(defun recorder ()
  "A process must have only one, so one that is loaded already comes first."
  (let ((now 2) (only-if-loaded 4))
    (or (open-library *soname* (logior now only-if-loaded))
        (open-library *installed-recorder* now)
        (open-library *soname* now)
        (fail 'system-failure "cannot load vmscope's recorder, ~A. Install vmscope, or run this ~
                               program under 'vmscope run'" *soname*))))

;; No address is kept, since it would be wrong in a restored image.
(declaim (ftype (function (string) (values integer &optional)) address-of))
(defun address-of (name)
  (sb-alien:alien-funcall
   (sb-alien:extern-alien "dlsym" (function sb-alien:unsigned-long sb-alien:unsigned-long
                                            sb-alien:c-string))
   (recorder) name))

(defmacro call-c (function &rest words)
  "Calls one of the recorder's functions, by its name or address. All take and return words."
  `(sb-alien:alien-funcall
    (sb-alien:sap-alien (sb-sys:int-sap ,(if (stringp function) `(address-of ,function) function))
                        (function sb-alien:unsigned-long
                                  ,@(mapcar (constantly 'sb-alien:unsigned-long) words)))
    ,@words))

;;; Values

(defconstant +value-size+ 24 "Of a vmscope_value: its type, its size, and its bits.")
(deftype octets () '(simple-array (unsigned-byte 8) (*)))

(defstruct (native-rows (:constructor wrap-rows (address)) (:copier nil) (:predicate nil))
  (address 0 :type integer :read-only t)
  (session *session* :type cons :read-only t))

(declaim (ftype (function (integer) (values native-rows &optional)) adopt-rows))
(defun adopt-rows (address)
  (let ((rows (wrap-rows address)))
    (sb-ext:finalize rows (lambda () (call-c "vmscope_rows_free" address)) :dont-save t)
    rows))

(declaim (ftype (function (cons) (values null &optional)) check-session))
(defun check-session (session)
  (unless (eq session *session*)
    (fail 'not-found "this comes from before the image was saved; save profiles to files instead")))

(declaim (ftype (function (integer fixnum) (values octets &optional)) read-octets))
(defun read-octets (address size)
  (let ((octets (make-array size :element-type '(unsigned-byte 8))))
    (dotimes (index size octets)
      (setf (aref octets index) (sb-sys:sap-ref-8 (sb-sys:int-sap address) index)))))

(declaim (ftype (function (integer) (values (or null string) &optional)) read-text))
(defun read-text (address)
  (and (plusp address)
       (let ((size (loop for size from 0
                         until (zerop (sb-sys:sap-ref-8 (sb-sys:int-sap address) size))
                         finally (return size))))
         (sb-ext:octets-to-string (read-octets address size)
                                  :external-format '(:utf-8 :replacement #\ufffd)))))

(declaim (ftype (function (sb-sys:system-area-pointer) (values t &optional)) read-value))
(defun read-value (value)
  (let ((bits (sb-sys:sap-ref-64 value 16)))
    (ecase (sb-sys:sap-ref-32 value 0)
      (0 nil)
      (1 (sb-sys:signed-sap-ref-64 value 16))
      (2 (sb-sys:sap-ref-double value 16))
      (3 (read-text bits))
      (4 (read-octets bits (sb-sys:sap-ref-64 value 8)))
      (5 (adopt-rows bits)))))

(defmacro with-values ((place count) &body body)
  "Binds PLACE to room for COUNT values."
  (let ((room (gensym "ROOM")))
    `(let ((,room (make-array (* ,count +value-size+) :element-type '(unsigned-byte 8)
                                                      :initial-element 0)))
       (sb-sys:with-pinned-objects (,room)
         (let ((,place (sb-sys:vector-sap ,room)))
           ,@body)))))

(declaim (ftype (function (list sb-sys:system-area-pointer function) *) call-with-arguments))
(defun call-with-arguments (arguments place continue)
  "Writes ARGUMENTS from PLACE on, and keeps what they point to still until CONTINUE returns."
  (flet ((put (type size bits)
           (setf (sb-sys:sap-ref-32 place 0) type
                 (sb-sys:sap-ref-64 place 8) size
                 (sb-sys:sap-ref-64 place 16) (ldb (byte 64 0) bits))
           (call-with-arguments (rest arguments) (sb-sys:sap+ place +value-size+) continue)))
    (let ((argument (first arguments)))
      (etypecase argument
        (null (funcall continue))
        (integer (put 1 0 argument))
        (native-rows (check-session (native-rows-session argument))
                     (sb-sys:with-pinned-objects (argument)
                       (put 5 0 (native-rows-address argument))))
        (string (let ((text (sb-ext:string-to-octets argument :external-format :utf-8
                                                              :null-terminate t)))
                  (sb-sys:with-pinned-objects (text)
                    (put 3 (1- (length text)) (sb-sys:sap-int (sb-sys:vector-sap text))))))))))

;;; Primitives

(declaim (ftype (function (string &rest (or string integer native-rows)) (values t &optional))
                call))
(defun call (primitive &rest arguments)
  "Calls a primitive of docs/protocol.md."
  (let ((function (address-of "vmscope_call"))
        (count (length arguments)))
    (multiple-value-bind (status result)
        (with-values (place (+ count 2))
          (flet ((call-now ()
                   ;; C expects no floating-point traps, and no exit from the middle of its work.
                   (sb-sys:without-interrupts
                     (let* ((result (sb-sys:sap+ place (* (1+ count) +value-size+)))
                            (status (sb-int:with-float-traps-masked
                                        (:overflow :invalid :divide-by-zero)
                                      (call-c function (sb-sys:sap-ref-64 place 16)
                                              (+ (sb-sys:sap-int place) +value-size+) count
                                              (sb-sys:sap-int result)))))
                       (if (zerop (ldb (byte 32 0) status))
                           (values 0 (read-value result))
                           (values (ldb (byte 32 0) status)
                                   (read-text (call-c "vmscope_error"))))))))
            (call-with-arguments (cons primitive arguments) place #'call-now)))
      (case status
        (0 result)
        (1 (fail 'invalid-argument "~A" result))
        (2 (fail 'not-found "~A" result))
        (3 (fail 'ambiguous-name "~A" result))
        (4 (fail 'bad-file "~A" result))
        (t (fail 'system-failure "~A" result))))))

(defmacro unsampled (&body body)
  "Keeps the viewer's own work out of the samples."
  `(progn (call "viewer" 1)
          (unwind-protect (progn ,@body)
            (call "viewer" 0))))

(declaim (ftype (function (native-rows) (values string list list &optional)) read-rows))
(defun read-rows (rows)
  "Returns the title, the notes, and a property list for each row."
  (sb-sys:with-pinned-objects (rows)
    (let ((address (native-rows-address rows))
          (value-of (address-of "vmscope_rows_value")))
      (flet ((texts (name)
               (loop with reader = (address-of name)
                     for index from 0
                     for text = (read-text (call-c reader address index))
                     while text collect text)))
        (let ((columns (loop for name in (texts "vmscope_rows_column_name")
                             collect (intern (string-upcase (substitute #\- #\_ name)) :keyword))))
          (values (read-text (call-c "vmscope_rows_title" address))
                  (texts "vmscope_rows_note")
                  (with-values (value 1)
                    (loop for row below (call-c "vmscope_rows_count" address)
                          collect (loop for column in columns and index from 0
                                        ;; A struct is returned through a hidden first argument.
                                        do (call-c value-of (sb-sys:sap-int value) address row index)
                                        collect column collect (read-value value))))))))))

(declaim (ftype (function (native-rows) (values list &optional)) cells-of))
(defun cells-of (rows)
  "A property list for each row."
  (values (nth-value 2 (read-rows rows))))

;;; Queries

(declaim (ftype (function (t) (values string &optional)) name-of))
(defun name-of (designator)
  "A function's name, as profiles spell it."
  (typecase designator
    (string designator)
    (generic-function (name-of (sb-mop:generic-function-name designator)))
    (function (name-of (nth-value 2 (function-lambda-expression designator))))
    (cons (format nil "(~{~A~^ ~})" (mapcar #'name-of designator)))
    (t (with-standard-io-syntax
         (let* ((*print-case* :downcase)
                (home (and (symbolp designator) (not (keywordp designator))
                           (symbol-package designator)))
                (*package* (or home *package*)))
           (format nil "~@[~(~A~)::~]~S"
                   (and home (not (member home (mapcar #'find-package '(:cl :cl-user))))
                        (package-name home))
                   designator))))))

(declaim (ftype (function (list) (values string &optional)) encode))
(defun encode (parameters)
  "A property list as a query: (:from 2 :category :gc) is from=2&category=gc. NIL is left out."
  (with-output-to-string (query)
    (loop for (name value) on parameters by #'cddr
          when value
            do (format query "~(~A~)=" (substitute #\_ #\- (string name)))
               (loop for character across (typecase value
                                            ((eql t) "1")
                                            (keyword (string-downcase value))
                                            (integer (format nil "~D" value))
                                            (real (format nil "~,9F" (float value 1d0)))
                                            (t (name-of value)))
                     do (if (find character "%&")
                            (format query "%~2,'0X" (char-code character))
                            (write-char character query)))
               (write-char #\& query))))

(declaim (ftype (function ((or string symbol) list) (values string &optional)) query))
(defun query (name parameters)
  "NAME is a keyword, or a query that PARAMETERS are added to."
  (let ((name (if (stringp name) name (string-downcase name))))
    (format nil "~A~:[?~;&~]~A" name (find #\? name) (encode parameters))))

(declaim (ftype (function (list &rest keyword) (values list &optional)) without))
(defun without (parameters &rest names)
  (loop for (name value) on parameters by #'cddr
        unless (member name names) collect name and collect value))
