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
! !

!VMScopePrimitives class methodsFor: 'text'!
encode: aString
	"Answer aString in UTF-8. Leave anything else for the primitive to refuse."

	^ (VMScope dialect isString: aString) ifTrue: [VMScope dialect encode: aString] ifFalse: [aString]
!
decode: bytes
	"Answer a String in the encoding of this image, or the bytes if they are not UTF-8."

	((1 to: bytes size) detect: [:index | (bytes basicAt: index) > 127] ifNone: [nil]) isNil ifTrue: [^ bytes].
	^ VMScope dialect try: [VMScope dialect decode: bytes] ifFailed: [:text | bytes]
! !

!VMScopePrimitives class methodsFor: 'private'!
failed
	^ self error: self lastError
!
primLastError
	<primitive: 'primitiveLastError' module: 'VMScopePlugin'>
	^ self refusal ifNil:
		['The VM has not found VMScopePlugin. Put it among its plugins, or name its folder: in SQUEAK_PLUGIN_PATH for Cog, in LD_LIBRARY_PATH for Pharo, or with -plugins.']
!
refusal
	"A plugin that cannot work with this VM has no primitives, and says why in its name."

	| index module |
	index := 1.
	[(module := self loadedModule: index) isNil] whileFalse:
		[(module beginsWith: 'VMScopePlugin') ifTrue: [^ module].
		index := index + 1].
	^ nil
!
loadedModule: index
	<primitive: 573>
	^ nil
! !
