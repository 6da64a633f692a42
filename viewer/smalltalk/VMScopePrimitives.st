VMScopePrimitives comment: 'The primitives of VMScopePlugin. The build adds a method for each one that #primitives lists: save_samples(path) is #saveSamples:, and view(profile, query) is #view:query:. Strings are in UTF-8, and a table is the Array that VMScopeTable wraps.'!

!VMScopePrimitives class methodsFor: 'plugin'!
lastError
	"Answer why the latest primitive failed."

	^ self decode: self primLastError
!
session
	"Answer a number that differs in each run of the VM."

	<primitive: 'primitiveSession' module: 'VMScopePlugin'>
	^ self failed
!
cogCode: entries compactions: count
	"Answer nil, or false if the plugin would not take the entries."

	<primitive: 'primitiveCogCode' module: 'VMScopePlugin'>
	^ false
! !

!VMScopePrimitives class methodsFor: 'text'!
encode: aString
	"Answer aString in UTF-8. Leave anything else for the primitive to refuse."

	(aString respondsTo: #squeakToUtf8) ifTrue: [^ aString squeakToUtf8].
	(aString respondsTo: #asMacRoman) ifTrue: [^ aString asUTF8].
	^ aString
!
decode: bytes
	"Answer a String in the encoding of this image, or the bytes if they are not UTF-8."

	(bytes detect: [:each | each asciiValue > 127] ifNone: [nil]) isNil ifTrue: [^ bytes].
	(bytes respondsTo: #utf8ToSqueak) ifTrue: [^ [bytes utf8ToSqueak] ifError: [bytes]].
	(bytes respondsTo: #asMacRoman)
		ifTrue: [^ [((Smalltalk at: #UTF8) withAll: bytes) asMacRoman] ifError: [bytes]].
	^ bytes
! !

!VMScopePrimitives class methodsFor: 'private'!
failed
	^ self error: self lastError
!
primLastError
	<primitive: 'primitiveLastError' module: 'VMScopePlugin'>
	^ 'The VM has not found VMScopePlugin. Put it among its plugins, or name its folder with -plugins.'
! !

