VMScopeTable comment: 'I am a view of a profile: a title, rows, and notes that must be shown with them. I keep strings as the plugin gave them, in UTF-8, and decode them on the way out.'!

!VMScopeTable class methodsFor: 'instance creation'!
on: parts profile: aProfile
	"parts is {title. column names. column styles. notes. rows}."

	^ self new setParts: parts profile: aProfile
! !

!VMScopeTable class methodsFor: 'printing'!
write: parts on: aStream
	"parts is a table of lines, as the primitives render and overview answer."

	parts last do: [:line | aStream nextPutAll: (VMScopePrimitives decode: line first); cr]
! !

!VMScopeTable methodsFor: 'accessing'!
title
	^ VMScopePrimitives decode: title
!
notes
	^ notes collect: [:each | VMScopePrimitives decode: each]
!
columns
	^ names
!
size
	^ cells size
!
isEmpty
	^ cells isEmpty
!
at: index
	^ VMScopeRow new setTable: self cells: (cells at: index)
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
setParts: parts profile: aProfile
	profile := aProfile.
	title := parts at: 1.
	names := (parts at: 2) collect: [:each | each asSymbol].
	styles := parts at: 3.
	notes := parts at: 4.
	cells := parts at: 5
!
partsWith: someCells
	^ {title. names. styles. notes. someCells}
!
rendered: options
	^ VMScopePrimitives render: (self partsWith: cells) options: options
! !

VMScopeRow comment: 'I am one row of a VMScopeTable.'!

!VMScopeRow methodsFor: 'accessing'!
at: aSymbol
	"Answer the cell in that column, or nil if it is not known or the table has no such column."

	| cell |
	cell := cells at: (table columns indexOf: aSymbol ifAbsent: [^ nil]).
	^ (cell isKindOf: String) ifTrue: [VMScopePrimitives decode: cell] ifFalse: [cell]
!
name
	^ (self at: #name) ifNil: [(self at: #text) ifNil: ['']]
!
percent
	^ (self at: #'self_percent') ifNil: [0.0]
!
totalPercent
	"Answer the share of the time spent here or in what was called from here."

	^ (self at: #'total_percent') ifNil: [self percent]
!
samples
	^ (self at: #self) ifNil: [0]
!
key
	"Answer the query that opens me, or nil."

	^ self at: #key
!
open
	"Answer the next view down, or nil."

	^ self key isNil ifTrue: [nil] ifFalse: [self open: 'open']
!
open: how
	"how is 'callers', 'callees', 'source', 'instructions', 'mixed' or 'histogram', and may have filters after a question mark. Those of my table go along."

	| found |
	found := VMScopePrimitives
		rowQuery: table profile handle rows: (table partsWith: {cells}) row: 0 how: (VMScopePrimitives encode: how).
	^ table profile view: found last first first
!
isMethod
	^ (self name findString: '>>' startingAt: 1) > 0
!
cells
	^ cells
!
printOn: aStream
	VMScopeTable
		write: (VMScopePrimitives render: (table partsWith: {cells}) options: 'layout=record&title=0&notes=0')
		on: aStream
! !

!VMScopeRow methodsFor: 'private'!
setTable: aTable cells: anArray
	table := aTable.
	cells := anArray
! !

