VMScopePrimitives comment: 'The primitives of VMScopePlugin that the viewer uses. The plugin has one for everything that #primitives lists: save_samples is primitiveSaveSamples. Strings are in UTF-8, and a table is the Array that VMScopeTable wraps.'!

!VMScopePrimitives class methodsFor: 'recording'!
start: options
	<primitive: 'primitiveStart' module: 'VMScopePlugin'>
	^ self failed
!
stop
	<primitive: 'primitiveStop' module: 'VMScopePlugin'>
	^ self failed
!
clear
	<primitive: 'primitiveClear' module: 'VMScopePlugin'>
	^ self failed
!
status
	<primitive: 'primitiveStatus' module: 'VMScopePlugin'>
	^ self failed
!
samples
	<primitive: 'primitiveSamples' module: 'VMScopePlugin'>
	^ self failed
!
code
	<primitive: 'primitiveCode' module: 'VMScopePlugin'>
	^ self failed
!
libraries
	<primitive: 'primitiveLibraries' module: 'VMScopePlugin'>
	^ self failed
!
profile
	<primitive: 'primitiveProfile' module: 'VMScopePlugin'>
	^ self failed
!
saveSamples: path
	<primitive: 'primitiveSaveSamples' module: 'VMScopePlugin'>
	^ self failed
!
spyBegin: options
	<primitive: 'primitiveSpyBegin' module: 'VMScopePlugin'>
	^ self failed
!
spyEnd: spy
	<primitive: 'primitiveSpyEnd' module: 'VMScopePlugin'>
	^ self failed
!
viewer: working
	<primitive: 'primitiveViewer' module: 'VMScopePlugin'>
	^ self failed
! !

!VMScopePrimitives class methodsFor: 'profiles'!
open: path
	<primitive: 'primitiveOpen' module: 'VMScopePlugin'>
	^ self failed
!
merge: first with: second
	<primitive: 'primitiveMerge' module: 'VMScopePlugin'>
	^ self failed
!
save: profile as: path
	<primitive: 'primitiveSave' module: 'VMScopePlugin'>
	^ self failed
!
close: profile
	<primitive: 'primitiveClose' module: 'VMScopePlugin'>
	^ self failed
!
view: profile query: query
	<primitive: 'primitiveView' module: 'VMScopePlugin'>
	^ self failed
!
views
	<primitive: 'primitiveViews' module: 'VMScopePlugin'>
	^ self failed
!
render: table options: options
	<primitive: 'primitiveRender' module: 'VMScopePlugin'>
	^ self failed
!
overview: profile filters: filters options: options
	<primitive: 'primitiveOverview' module: 'VMScopePlugin'>
	^ self failed
!
rowQuery: profile rows: table row: index how: how
	<primitive: 'primitiveRowQuery' module: 'VMScopePlugin'>
	^ self failed
!
primitives
	<primitive: 'primitivePrimitives' module: 'VMScopePlugin'>
	^ self failed
! !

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

