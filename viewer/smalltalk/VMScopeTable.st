VMScopeTable comment: 'I am a view of a profile: a title, rows, and notes that must be shown with them. I keep strings as the plugin gave them, in UTF-8, and decode them on the way out. My rows are my indexed variables, which every inspector lists.'!

!VMScopeTable class methodsFor: 'instance creation'!
on: parts profile: aProfile
	"parts is {title. column names. column styles. notes. rows}."

	^ (self basicNew: parts last size) setParts: parts profile: aProfile
! !

!VMScopeTable class methodsFor: 'queries'!
view: aName like: aQuery
	"Answer the query for another view of the same code, under the same filters."

	| kept |
	kept := (aQuery findTokens: '?&') asArray allButFirst reject:
		[:each | #('at' 'fold' 'start' 'end') includes: (each copyUpTo: $=)].
	^ self query: aName with: kept asSortedCollection
!
query: aQuery with: parameters
	^ parameters inject: aQuery into:
		[:query :each | query , ((query includes: $?) ifTrue: ['&'] ifFalse: ['?']) , each]
! !

!VMScopeTable class methodsFor: 'printing'!
write: parts on: aStream
	"parts is a table of lines, as the primitives render and overview answer."

	parts last do: [:line | aStream nextPutAll: (VMScopePrimitives decode: line first); nextPut: VMScope dialect lineEnd]
! !

!VMScopeTable methodsFor: 'accessing'!
title
	^ VMScopePrimitives decode: parts first
!
notes
	^ (parts at: 4) collect: [:each | VMScopePrimitives decode: each]
!
columns
	^ parts at: 2
!
size
	^ self basicSize
!
at: index
	^ self basicAt: index
!
isEmpty
	^ self size = 0
!
first
	^ self at: 1
!
rows
	^ (1 to: self size) collect: [:index | self at: index]
!
named: aString
	"Answer the first row of that name, or nil."

	^ self rows detect: [:row | row name = aString] ifNone: [nil]
!
select: aBlock
	^ self class on: (self partsWith: ((self rows select: aBlock) collect: [:row | row cells])) profile: profile
!
profile
	^ profile
!
rows: someCells title: aString
	"Answer a table like me with other rows."

	^ self class on: ((self partsWith: someCells) at: 1 put: (VMScopePrimitives encode: aString); yourself) profile: profile
!
withColumn: aName collect: aBlock
	"Answer a copy with one more column, of the text that aBlock answers for each row, or nil."

	^ self class
		on: {parts first. self columns copyWith: aName. (parts at: 3) copyWith: 'text'. parts at: 4.
			self rows collect: [:row | row cells copyWith: (VMScopePrimitives encode: (aBlock value: row))]}
		profile: profile
! !

!VMScopeTable methodsFor: 'printing'!
printOn: aStream
	self printOn: aStream options: ''
!
printOn: aStream options: aString
	"The options are those of the primitive render."

	self class write: (self rendered: aString) on: aStream
!
texts
	"Answer the headings, and then each row, as Arrays of the strings to show."

	^ (self rendered: 'layout=cells') last
! !

!VMScopeTable methodsFor: 'private'!
setParts: anArray profile: aProfile
	profile := aProfile.
	parts := anArray copy.
	parts at: 2 put: ((parts at: 2) collect: [:each | each asSymbol]).
	1 to: self size do: [:index | self basicAt: index put: (VMScopeRow new setTable: self cells: (parts last at: index))]
!
partsWith: someCells
	^ parts copy at: parts size put: someCells; yourself
!
rendered: options
	^ VMScopePrimitives render: parts options: options
! !

