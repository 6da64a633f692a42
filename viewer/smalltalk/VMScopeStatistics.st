VMScopeStatistics comment: 'I add up how the parameters of the VM, which count its collections and other events, change while sampling is on.'!

!VMScopeStatistics class methodsFor: 'primitives'!
parameters
	<primitive: 254>
	^ #()
!
isCog
	"Only a VM with a JIT has a size for its code."

	| size |
	size := self parameters at: 46 ifAbsent: [nil].
	^ size isNumber and: [size > 0]
! !

!VMScopeStatistics methodsFor: 'counting'!
start
	self forgetEarlierRun.
	atStart isNil ifTrue: [atStart := self class parameters]
!
stop
	totals := self sinceClear.
	atStart := nil
!
clear
	totals := nil.
	atStart notNil ifTrue: [atStart := self class parameters]
!
sinceClear
	"Answer an Array with the growth of each parameter that is a number, or nil."

	| now before |
	self forgetEarlierRun.
	atStart isNil ifTrue: [^ totals].
	now := self class parameters.
	^ (1 to: now size) collect:
		[:index |
		before := atStart at: index ifAbsent: [nil].
		(before isNumber and: [(now at: index) isNumber]) ifTrue:
			[(now at: index) - before + ((totals isNil ifTrue: [nil] ifFalse: [totals at: index ifAbsent: [nil]]) ifNil: [0])]]
! !

!VMScopeStatistics methodsFor: 'private'!
forgetEarlierRun
	"The VM counts from 0 again when a saved image is started."

	session = VMScopePrimitives session ifTrue: [^ self].
	session := VMScopePrimitives session.
	totals := atStart := nil
! !

