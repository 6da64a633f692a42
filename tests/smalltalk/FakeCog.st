VMScopeCogReporter subclass: #FakeCog instanceVariableNames: 'places count' classVariableNames: '' poolDictionaries: '' category: 'VMScope-Tests'!

FakeCog comment: 'I answer for primitive 253 with Arrays of its documented shape, over the memory of the plugin CogZone.'!

!FakeCog methodsFor: 'the VM'!
constituents
	^ self constituents: false
!
constituents: withDetails
	| all free |
	all := OrderedCollection new.
	all addAll: {'CogCode'. 16r20000000. 'ceSendTrampoline'. 16r20000000. 'methodZoneBase'. self base}.
	free := self base.
	places do:
		[:selector |
		selector == #size
			ifTrue: [all add: (withDetails ifTrue: [{#size. nil. Work class compiledMethodAt: #light}] ifFalse: [#size]); add: free]
			ifFalse: [all add: (Work class compiledMethodAt: selector); add: (withDetails ifTrue: [{free. free + 62. 20}] ifFalse: [free])].
		free := free + 96].
	all addAll: {'CCFree'. free. 'CCEnd'. 16r20001000}.
	^ all asArray
!
compactions
	^ count ifNil: [0]
!
watch
	"The test says when to report."

	watcher := #none
! !

!FakeCog methodsFor: 'playing'!
base
	^ 16r20000000 + 64
!
place: selectors
	places := selectors.
	places doWithIndex: [:each :index | self write: each hash \\ 1000 + each size at: (self addressOf: each)]
!
compactTo: selectors
	count := self compactions + 1.
	self place: selectors
!
addressOf: selector
	^ (places indexOf: selector) - 1 * 96 + self base
!
spend: samples in: selector
	Work untilSampled: samples do: [self run: (self addressOf: selector)]
!
write: identity at: address
	<primitive: 'primitiveWrite' module: 'CogZone'>
	^ self primitiveFailed
!
run: address
	<primitive: 'primitiveRun' module: 'CogZone'>
	^ self primitiveFailed
! !
