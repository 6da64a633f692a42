VMScopeCogReporter comment: 'I tell the plugin what Cog has compiled, which only the image can ask for: at the start, at the end, and whenever I see that it has changed. On a VM without a JIT I do nothing.

Being late costs only certainty. The plugin checks each sample against the code that is really there.'!

!VMScopeCogReporter methodsFor: 'reporting'!
report
	"Cog may compact while I am naming what it had. Then I try again."

	| before |
	self isCog ifFalse: [^ self].
	turn isNil ifTrue: [turn := Semaphore forMutualExclusion].
	turn critical:
		[VMScopePrimitives viewer: 1.
		1 to: 3 do:
			[:attempt |
			(attempt = 1 or: [before ~= self compactions]) ifTrue:
				[before := self compactions.
				reported := self signature.
				self send: (self entriesFrom: (self constituents: true)) compactions: before]].
		VMScopePrimitives viewer: 0]
!
watch
	"Go on reporting for as long as sampling is on."

	(watcher isNil and: [self isCog]) ifFalse: [^ self].
	watcher := [self watchLoop] newProcess.
	watcher priority: Processor highIOPriority.
	watcher resume
!
finish
	watcher isNil ifTrue: [^ self].
	watcher := nil.
	self report
! !

!VMScopeCogReporter methodsFor: 'the VM'!
constituents
	<primitive: 253>
	^ nil
!
constituents: withDetails
	"Only for Cog: another VM would leave the argument on the stack."

	<primitive: 253>
	^ nil
!
compactions
	^ VMScopeStatistics parameters at: 62 ifAbsent: [0]
!
isCog
	"The primitive of the interpreter with the same number answers its receiver."

	^ self constituents class == Array
! !

!VMScopeCogReporter methodsFor: 'private'!
watchLoop
	| pause began |
	pause := 20.
	[(Delay forMilliseconds: pause) wait.
	watcher == Processor activeProcess] whileTrue:
		[began := Time millisecondClockValue.
		VMScopePrimitives viewer: 1.
		VMScope isRunning
			ifTrue: [self signature = reported ifFalse: [self report]]
			ifFalse: [watcher := nil].
		VMScopePrimitives viewer: 0.
		pause := (Time millisecondClockValue - began * 20 max: 20) min: 250]
!
signature
	"Answer something cheap that changes when a report is due: the count of entries, the end of the code, the compactions, and the full collections, which move selectors."

	| all |
	all := self constituents.
	all isNil ifTrue: [^ nil].
	^ {all size. all at: all size - 2. self compactions. VMScopeStatistics parameters at: 7}
!
send: entries compactions: count
	(entries notNil and: [count = self compactions])
		ifTrue: [VMScopePrimitives cogCode: entries compactions: count]
!
entriesFrom: constituents
	"Primitive 253 alternates things and their places. Answer a name, the method or nil, and the place of each."

	| thing entries |
	constituents isNil ifTrue: [^ nil].
	entries := WriteStream on: (Array new: constituents size // 2 * 3).
	1 to: constituents size by: 2 do:
		[:index |
		thing := constituents at: index.
		(self isMethod: thing)
			ifTrue: [entries nextPut: (VMScopePrimitives encode: (self nameOfMethod: thing)); nextPut: thing]
			ifFalse: [entries nextPut: (VMScopePrimitives encode: (self nameOfOther: thing)); nextPut: nil].
		entries nextPut: (constituents at: index + 1)].
	^ entries contents
!
isMethod: anObject
	^ (anObject isKindOf: CompiledMethod) or: [anObject class name == #CompiledBlock]
!
nameOfMethod: aMethod
	| owner |
	owner := (aMethod respondsTo: #methodClass)
		ifTrue: [{aMethod methodClass. aMethod selector}]
		ifFalse: [aMethod who].
	^ ((aMethod isKindOf: CompiledMethod) ifTrue: [''] ifFalse: ['[] in '])
		, (owner first isBehavior ifTrue: [owner first name] ifFalse: ['(no class)'])
		, '>>' , (self textOf: owner last)
!
nameOfOther: anObject
	"A closed inline cache is an Array that begins with its selector, and an open one is its selector. The rest are the names of trampolines."

	anObject class == Array ifTrue: [^ 'inline cache for #' , (self textOf: anObject first)].
	((anObject isKindOf: String) and: [(anObject isKindOf: Symbol) not]) ifTrue: [^ anObject].
	^ 'open inline cache for #' , (self textOf: anObject)
!
textOf: aSelector
	^ (aSelector isKindOf: String) ifTrue: [aSelector] ifFalse: ['(no selector)']
! !

