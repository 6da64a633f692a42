VMScopeCuis comment: 'I am what is particular to Cuis. VMScopeSqueak describes what a dialect does.'!

!VMScopeCuis class methodsFor: 'dialect'!
fitsImage
	^ self boxClass notNil
!
install
	"In Cuis a Morph has no extent, and only a subclass does."

	self boxClass subclass: #VMScopeCuis
		instanceVariableNames: 'browser canvas'
		classVariableNames: ''
		poolDictionaries: ''
		category: 'VMScope-Dialects'
!
lineEnd
	^ Character value: 10
!
isString: anObject
	^ anObject isString
!
encode: aString
	| bytes |
	bytes := aString asUtf8Bytes.
	^ (String new: bytes size) replaceFrom: 1 to: bytes size with: bytes asString startingAt: 1
!
decode: bytes
	^ (VMScope global: #UnicodeString) fromUtf8Bytes: bytes asByteArray
!
try: aBlock ifFailed: aHandler
	^ aBlock on: (VMScope global: #Error) do: [:error | aHandler value: error description]
!
evaluate: aString
	^ (VMScope global: #Compiler) evaluate: aString
!
sourceOf: aCompiledMethod
	^ aCompiledMethod debuggerMap sourceText
!
rangeOfPC: pc in: aCompiledMethod
	"Asked for a range that it lacks, the map would answer a neighbour's."

	^ aCompiledMethod debuggerMap abstractSourceMap at: (aCompiledMethod abstractPCForConcretePC: pc) ifAbsent: [#()]
! !

!VMScopeCuis class methodsFor: 'private'!
boxClass
	"Its name has changed twice."

	(VMScope global: #LayoutMorph) isNil ifTrue: [^ nil].
	^ (#(BoxMorph BoxedMorph RectangleLikeMorph) collect: [:each | VMScope global: each])
		detect: [:each | each notNil] ifNone: [nil]
! !

!VMScopeCuis methodsFor: 'screen'!
browser: aBrowser
	browser := aBrowser
!
openLabelled: aString extent: aPoint
	| window room |
	window := (VMScope global: #SystemWindow) new.
	window model: browser; setLabel: aString.
	window layoutMorph addMorph: self proportionalHeight: 1.
	room := (VMScope global: #Display) extent.
	window openInWorld; morphExtent: (aPoint min: room - 60); morphPosition: room - window morphExtent // 2
!
size
	^ self morphExtent truncated
!
redraw
	self redrawNeeded
!
lineHeight
	^ self font lineSpacing ceiling + 2
!
widthOf: aString
	^ (self font widthOfString: aString) ceiling
!
fill: aRectangle color: aColor
	canvas fillRectangle: aRectangle color: aColor
!
lineFrom: start to: end color: aColor
	canvas line: start to: end width: 1 color: aColor
!
text: aString at: aPoint color: aColor
	canvas drawString: aString at: aPoint font: self font color: aColor
!
ask: aString initialAnswer: default
	^ self request: aString initialAnswer: default
! !

!VMScopeCuis methodsFor: 'Morphic'!
font
	^ (VMScope global: #FontFamily) defaultFamilyAndPointSize
!
drawOn: aCanvas
	canvas := aCanvas.
	browser draw.
	canvas := nil
!
clearDependencyAndEvents
	"The window is closing."

	browser notNil ifTrue: [browser windowIsClosing].
	^ super clearDependencyAndEvents
!
handlesMouseDown: anEvent
	^ true
!
mouseButton1Down: anEvent localPosition: aPoint
	anEvent hand newKeyboardFocus: self.
	browser mouseDownAt: aPoint truncated
!
mouseMove: anEvent localPosition: aPoint
	browser mouseMoveTo: aPoint truncated
!
mouseButton1Up: anEvent localPosition: aPoint
	browser mouseUpAt: aPoint truncated
!
handlesMouseScroll: anEvent
	^ true
!
mouseScroll: anEvent localPosition: aPoint
	(#(up down) includes: anEvent direction) ifTrue: [browser wheelAt: aPoint truncated isUp: anEvent direction == #up]
!
handlesKeyboard
	^ true
!
keyStroke: anEvent
	browser keyValue: anEvent keyValue withControl: anEvent controlKeyPressed
! !

