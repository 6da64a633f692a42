VMScopeProfile comment: 'I am a set of samples, kept outside the image until #close or until the VM quits. I answer views of them as tables, whose rows open the next view:

	profile code first open

An inspector shows my rankings, and each of their rows has its next level in ''next''.'!

!VMScopeProfile class methodsFor: 'instance creation'!
handle: anInteger
	^ self new setHandle: anInteger
! !

!VMScopeProfile methodsFor: 'views'!
view: aQuery
	"Answer any view, such as 'callers?function=Integer>>benchFib'."

	^ VMScopeTable
		on: (VMScopePrimitives view: self handle query: (VMScopePrimitives encode: aQuery))
		profile: self
!
categories
	^ self view: 'categories'
!
code
	"Machine code, hottest first."

	^ self view: 'code'
!
methods
	"Each with the time of the interpreter and the primitives that worked for it."

	^ self view: 'functions'
!
prologs
	"Machine code, by the time in its prolog."

	^ self view: 'prologs'
!
sendersOf: aName
	^ self view: 'callers?function=' , (self escape: aName)
!
instructionsOf: aName
	^ self view: 'instructions?code=' , (self escape: aName)
!
info
	^ (self view: 'info') first
!
methodsPercent
	"Answer the share of the time for which the Smalltalk method is known, or that none ran."

	^ self methods rows inject: 0.0 into:
		[:sum :row |
		(row isMethod or: [#('(idle)' '(heartbeat thread)') includes: row name])
			ifTrue: [sum + row percent]
			ifFalse: [sum]]
!
isOfSmalltalk
	| vm |
	vm := self info at: #vm.
	^ vm notNil and: [(vm beginsWith: 'Squeak') or: [vm beginsWith: 'Cog']]
!
statistics
	"Answer by how much the parameters of the VM grew, or nil for a profile from a file."

	^ statistics
!
report
	^ String streamContents: [:stream | VMScopeReport new write: self on: stream]
!
overview
	"Answer the short text that the other viewers print: the categories, and the hottest methods and code."

	^ String streamContents:
		[:stream | VMScopeTable write: (VMScopePrimitives overview: self handle filters: '' options: '') on: stream]
!
browse
	^ VMScopeBrowser openOn: self
!
printOn: aStream
	aStream nextPutAll: (self isOpen ifTrue: [self report] ifFalse: ['a closed VMScopeProfile'])
! !

!VMScopeProfile methodsFor: 'keeping'!
save: aPath
	VMScopePrimitives save: self handle path: (VMScopePrimitives encode: aPath)
!
close
	self isOpen ifTrue: [VMScopePrimitives close: handle].
	handle := nil
!
isOpen
	^ handle notNil and: [session = VMScopePrimitives session]
! !

!VMScopeProfile methodsFor: 'private'!
unfold
	(methods isNil and: [self isOpen]) ifFalse: [^ self].
	methods := self methods.
	code := self code.
	prologs := self prologs.
	categories := self categories
!
setHandle: anInteger
	handle := anInteger.
	session := VMScopePrimitives session
!
statistics: anArray
	statistics := anArray
!
handle
	self isOpen ifFalse: [^ self error: 'This profile was closed, or is from before the image was last started.'].
	^ handle
!
escape: aString
	^ (aString asString copyReplaceAll: '%' with: '%25') copyReplaceAll: '&' with: '%26'
! !

