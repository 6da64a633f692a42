VMScopeSource comment: 'I am the source of a method or block in this image that is the one in a profile: it has that name, and the same bytecodes, selectors, variables and integers. A bytecode is given as its text in a listing, such as ''bc  51 <D0> send: benchFib (literal 1)''.'!

!VMScopeSource class methodsFor: 'instance creation'!
ofCode: aName bytecodes: texts
	"Answer nil if the image has no such method, or has changed it since, or cannot give its source."

	| code |
	code := self codeNamed: aName.
	(code isNil or: [(texts detect: [:each | (self code: code has: each) not] ifNone: [nil]) notNil]) ifTrue: [^ nil].
	^ VMScope dialect try: [self new setCode: code] ifFailed: [:text | nil]
! !

!VMScopeSource class methodsFor: 'text'!
condense: aString
	"Answer aString on one line, with one space for each run of blanks."

	| blanks |
	blanks := #(32 9 10 13) collect: [:each | Character value: each].
	^ (aString findTokens: blanks) inject: '' into: [:all :word | all isEmpty ifTrue: [word] ifFalse: [all , ' ' , word]]
! !

!VMScopeSource class methodsFor: 'private'!
codeNamed: aName
	"Such as 'Integer>>benchFib', 'VMScope class>>start', or '[2] in ' before either."

	| at outer place |
	(aName beginsWith: '[') ifFalse: [^ self methodNamed: aName].
	at := aName indexOf: $].
	place := (self number: (aName copyFrom: 2 to: at - 1) base: 10) max: 1.
	outer := self codeNamed: (aName copyFrom: at + '] in ' size to: aName size).
	outer isNil ifTrue: [^ nil].
	^ (((1 to: outer numLiterals - 1) collect: [:index | outer literalAt: index])
		select: [:each | each class name = #CompiledBlock]) at: place ifAbsent: [nil]
!
methodNamed: aName
	| at words owner selector |
	at := aName findString: '>>' startingAt: 1.
	at < 2 ifTrue: [^ nil].
	words := (aName copyFrom: 1 to: at - 1) findTokens: ' '.
	owner := VMScope global: words first asSymbol.
	(owner isKindOf: Behavior) ifFalse: [^ nil].
	words size > 1 ifTrue: [owner := owner class].
	selector := (aName copyFrom: at + 2 to: aName size) asSymbol.
	^ (owner includesSelector: selector) ifTrue: [owner compiledMethodAt: selector]
!
code: aCompiledMethod has: bytecode
	| numbers pc words |
	numbers := (bytecode copyUpTo: $>) findTokens: ' <'.
	pc := self pcOf: bytecode.
	(pc >= aCompiledMethod initialPC and: [pc + numbers size - 3 <= aCompiledMethod size]) ifFalse: [^ false].
	3 to: numbers size do:
		[:index | (aCompiledMethod at: pc + index - 3) = (self number: (numbers at: index) base: 16) ifFalse: [^ false]].
	words := (bytecode findTokens: ' )') asArray.
	^ self code: aCompiledMethod hasLiteralOf: (words copyFrom: numbers size + 1 to: words size)
!
code: aCompiledMethod hasLiteralOf: words
	"The words are such as: send: benchFib (literal 1. A profile has no text for some constants."

	| index literal |
	(words size = 4 and: [(words at: 3) = '(literal']) ifFalse: [^ true].
	index := self number: words last base: 10.
	index > aCompiledMethod numLiterals ifTrue: [^ false].
	literal := aCompiledMethod literalAt: index.
	(literal respondsTo: #key) ifTrue: [literal := literal key].
	^ (words at: 2) = ((VMScope dialect isString: literal) ifTrue: [literal asString] ifFalse: [literal printString])
!
pcOf: bytecode
	^ self number: ((bytecode findTokens: ' ') at: 2) base: 10
!
number: digits base: base
	^ digits inject: 0 into: [:sum :each | sum * base + each digitValue]
! !

!VMScopeSource methodsFor: 'accessing'!
rangeOf: bytecode
	"Answer the Interval of my text that it was compiled from, or nil. A debugger never stops at a plain jump, so its map has none, and would answer a neighbour."

	| range |
	((bytecode findTokens: ' ') includes: 'jumpTo:') ifTrue: [^ nil].
	range := VMScope dialect try: [VMScope dialect rangeOfPC: (self class pcOf: bytecode) in: code] ifFailed: [:why | #()].
	^ (range isEmpty or: [range first > text size]) ifFalse: [range first to: (range last min: text size)]
!
expressionAt: anInterval
	| whole |
	whole := self class condense: (text copyFrom: anInterval first to: anInterval last).
	^ whole size > 60 ifTrue: [(whole copyFrom: 1 to: 57) , '...'] ifFalse: [whole]
!
lineAt: anInterval
	"Answer the number and the text of the line on which it begins."

	| number first last |
	number := first := 1.
	1 to: anInterval first - 1 do: [:index | (self endsLine: index) ifTrue: [number := number + 1.  first := index + 1]].
	last := anInterval first.
	[last < text size and: [(self endsLine: last + 1) not]] whileTrue: [last := last + 1].
	^ 'line ' , number printString , ':  ' , (self class condense: (text copyFrom: first to: last))
! !

!VMScopeSource methodsFor: 'private'!
setCode: aCompiledMethod
	code := aCompiledMethod.
	text := (VMScope dialect sourceOf: code) asString
!
endsLine: index
	^ (text at: index) = (Character value: 10) or: [(text at: index) = (Character value: 13)]
! !

