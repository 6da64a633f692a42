VMScope comment: 'I sample the VM that runs this image. It must have been started where it finds VMScopePlugin.

	VMScope spyOn: [39 benchFib].	"print it"
	(VMScope spyOn: [39 benchFib]) inspect.
	(VMScope spyOn: [39 benchFib]) browse.
	VMScope start.  ...  VMScope stop.  VMScope save: ''work.vmscope''.
	(VMScope open: ''work.vmscope'') browse'!

!VMScope class methodsFor: 'sampling'!
spyOn: aBlock
	"Answer a profile of aBlock alone. It prints as a report."

	^ self spyOn: aBlock options: ''
!
spyOn: aBlock options: aString
	"The options are as for #start:. Spies may nest and overlap, and leave any other recording as it was. In an image that was saved during aBlock and started again, the profile is a closed one."

	| session counts spy profile end |
	session := VMScopePrimitives session.	"Without the plugin, fail before anything has changed."
	self endAbandonedSpies.
	counts := VMScopeStatistics new start.
	spy := VMScopePrimitives spyBegin: (VMScopePrimitives encode: aString).
	end :=
		[profile := VMScopeProfile handle: (session = VMScopePrimitives session ifTrue: [VMScopePrimitives spyEnd: spy]).
		counts stop].
	(aBlock respondsTo: #ensure:)
		ifTrue: [aBlock ensure: end]
		ifFalse:
			[self unprotected at: spy put: thisContext.
			aBlock value.
			self unprotected removeKey: spy.
			end value].
	^ profile statistics: counts sinceClear
!
start
	"Start sampling, or go on after #stop."

	self start: ''
!
start: aString
	"Start with options such as 'rate=5000&mode=wall'."

	VMScopePrimitives start: (VMScopePrimitives encode: aString).
	self statistics start
!
stop
	"Pause, and keep the samples."

	VMScopePrimitives stop.
	self endAbandonedSpies.
	self statistics stop
!
clear
	"Discard the samples taken so far."

	VMScopePrimitives clear.
	self statistics clear
!
status
	"Answer a row with #running, #taken, #lost and more."

	^ (VMScopeTable on: VMScopePrimitives status profile: nil) first
!
isRunning
	^ (self status at: #running) = 1
! !

!VMScope class methodsFor: 'profiles'!
profile
	"Answer a profile of the samples taken so far. Sampling may be on."

	^ (VMScopeProfile handle: VMScopePrimitives profile) statistics: self statistics sinceClear
!
save: aPath
	"Write the samples taken so far to a file."

	VMScopePrimitives saveSamples: (VMScopePrimitives encode: aPath)
!
open: aPath
	"Answer the profile in a file, whatever VM it came from."

	^ VMScopeProfile handle: (VMScopePrimitives open: (VMScopePrimitives encode: aPath))
!
browse
	"Open a window in which to profile an expression."

	^ VMScopeBrowser openOn: nil
! !

!VMScope class methodsFor: 'dialects'!
dialect
	"Answer the class that knows what is particular to this image."

	Dialect isNil ifTrue:
		[Dialect := {VMScopeOldCuis. VMScopeCuis. VMScopePharo. VMScopeOldSqueak. VMScopeSqueak}
			detect: [:each | each fitsImage]].
	^ Dialect
!
global: aSymbol
	"Answer nil if this image has none. The file-in must not name what another dialect lacks."

	^ Smalltalk at: aSymbol ifAbsent: [nil]
! !

!VMScope class methodsFor: 'private'!
endAbandonedSpies
	"An image without #ensure: cannot end a spy whose block was left by an error or a return. Its context then has no sender."

	self unprotected keys asSortedCollection do:
		[:spy |
		(Unprotected at: spy) sender isNil ifTrue:
			[Unprotected removeKey: spy.
			self dialect try: [VMScopePrimitives close: (VMScopePrimitives spyEnd: spy)] ifFailed: [:text | nil]]]
!
unprotected
	Unprotected isNil ifTrue: [Unprotected := Dictionary new].
	^ Unprotected
!
statistics
	Statistics isNil ifTrue: [Statistics := VMScopeStatistics new].
	^ Statistics
! !

